"""Sphinx settings for `make docs`.

The source directory is the repository's root, so the pages' relative links also work in the site.
"""

import foldwise

project = "foldwise"
release = foldwise.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", "config/README.md", "resources/README.md"]
exclude_patterns = [".*", "results", "site"]

myst_heading_anchors = 4
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"

html_theme = "furo"
html_title = f"foldwise {release}"
