"""One module per Snakemake rule, named after it. Each defines `run(job)`; see `runner.job`.

The exception is `blocks`, which `split` calls.
"""
