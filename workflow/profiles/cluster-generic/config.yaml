# For PBS, SGE and LSF; tested only against SLURM's sbatch. It needs your submit command:
# see docs/clusters.md.
executor: cluster-generic
jobs: 100
retries: 2  # memory and run time grow with each attempt
latency-wait: 60
seconds-between-status-checks: 5
