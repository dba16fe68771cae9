"""Support for the Snakemake workflow: cache keys, the output directory and resource estimates."""
