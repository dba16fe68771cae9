"""Fold assignment from outcomes and groups, for the outer and the inner loop."""
