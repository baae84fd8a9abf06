# `snakemake --profile slurm`. All that differs between sites is in this file: see docs/clusters.md.
executor: slurm
configfile: ../config/paper.yaml
jobs: 100

# default-resources:
#   slurm_account: my-account
#   slurm_partition: cpu

# What a job asks for if it can use a GPU, as a step that takes `device` can. Without GPUs, delete this section.
set-resources:
  gpu_jobs:
    gpu: 1 # as --gpus=1; for --gres, write `gres: "gpu:1"` instead
    # slurm_partition: gpu

# Caps on one submission. Requests follow from a job's size and grow on each retry, up to these.
cores: 4
resources:
  mem_mb: 64000
  runtime: 1440 # minutes

retries: 4 # training resumes from its checkpoint
keep-going: true
latency-wait: 60 # seconds for a node's files to show on the login node
slurm-requeue: true # after a preemption or a node's failure, Slurm may start the job again, which costs no retry
slurm-status-command: squeue # either value does the same: the workflow asks squeue, then sacct
