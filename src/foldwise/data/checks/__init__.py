"""Data checks. A check may read all samples, and never modifies a value."""
