"""Model fitting: inner cross-validation, calibration and ensembles.

This package performs no file I/O and never receives an outer test sample.
"""
