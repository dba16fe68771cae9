"""Format definitions for the output of each supported tool."""
