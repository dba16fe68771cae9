"""The result tables and the summary."""
