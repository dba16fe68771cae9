"""Utilities shared by all packages: arrays, serialization, findings and errors."""
