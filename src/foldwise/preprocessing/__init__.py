"""Preprocessing transformers, which are fitted on training samples only."""
