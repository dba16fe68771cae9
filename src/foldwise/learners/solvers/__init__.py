"""Numerical optimisation routines behind the learners, each tested against a reference."""
