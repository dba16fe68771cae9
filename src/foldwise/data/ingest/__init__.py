"""Build samples, a split scheme and blocks from a dataset. Nothing is fitted across subjects."""
