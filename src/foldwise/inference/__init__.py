"""Fitted models: prediction, serialization, alignment of new cohorts and adaptation to sites."""
