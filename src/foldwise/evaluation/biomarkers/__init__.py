"""Which features carry signal beyond the others, with a false discovery rate.

The analysis uses all samples, and no model uses its result. docs/biomarkers.md has the method.
"""

FDR_LEVEL = 0.1
"""The largest q-value at which the report lists a feature or a cluster."""
