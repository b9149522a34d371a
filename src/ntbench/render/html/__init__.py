"""The HTML report: one file that holds its style, its script and every attempt."""
