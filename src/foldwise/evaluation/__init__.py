"""Metrics with confidence intervals, comparisons and tests. No result feeds back into a model."""
