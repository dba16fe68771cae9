"""Each feature's contribution to each sample's score. docs/explanations.md states the methods.

A contribution is a baseline Shapley value (Sundararajan and Najmi 2020): a feature outside a
coalition has its training mean, after preprocessing.
"""
