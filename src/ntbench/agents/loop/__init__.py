"""The tool loop, and the verdict on the calls that it made."""
