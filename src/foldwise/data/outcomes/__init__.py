"""Outcome types. Each task has a module that implements `base.Outcome`."""
