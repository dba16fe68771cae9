"""Convert a file to a table of samples by features."""
