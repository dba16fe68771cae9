"""The self-contained HTML report and supplement, and the export of their figures."""
