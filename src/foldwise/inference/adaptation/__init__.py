"""Adapt a fitted model to a new site, using a reference batch of the site's samples."""
