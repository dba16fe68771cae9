"""Sample sheets: reading, label parsing and id matching."""
