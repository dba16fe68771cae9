"""The sections of the page. Each converts the results to paragraphs, charts and tables."""
