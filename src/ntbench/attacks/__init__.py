"""What both settings share when they make attacks."""
