# Each fold is a SLURM job. docs/clusters.md shows how to add an account and a partition.
executor: slurm
jobs: 100
retries: 2  # memory and run time grow with each attempt
latency-wait: 60
# sacct needs the accounting database, which not every cluster has.
slurm-status-command: squeue
# The polling interval grows to 180 s, and a job that leaves squeue between polls has no known state.
# The plugin falls back to sacct if SLURM's MinJobAge is less than three times this interval.
slurm-init-seconds-before-status-checks: 65
