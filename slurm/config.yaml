# `snakemake --profile slurm`. All that differs between sites is in this file: see docs/clusters.md.
executor: slurm
configfile: ../config/paper.yaml
jobs: 100

# default-resources:
#   slurm_account: my-account
#   slurm_partition: cpu
#   clusters: its-name # to submit to another cluster of your site

# What a job asks for if it can use a GPU, as a step that takes `device` can. Without GPUs, delete this section,
# and time requests then grow to suit a CPU.
set-resources:
  gpu_jobs:
    gpu: 1 # as --gpus=1; for --gres, write `gres: "gpu:1"` instead
    # slurm_partition: gpu
  # train_pack: {gpu: 0} # gives one rule another request, or no GPU

# Caps on one submission. Requests follow from a job's size and grow on each retry, up to these.
cores: 4 # raise it to allow more `threads`
resources:
  mem_mb: 64000
  runtime: 1440 # minutes

# Short jobs of one rule share a submission. To choose how many do:
# groups: {play_games: mine}
# group-components: {mine: 4}

retries: 4 # training resumes from its checkpoint. Raise it if your jobs are often preempted.
keep-going: true
latency-wait: 60 # seconds for a node's files to show on the login node
slurm-requeue: true # after a preemption or a node's failure, Slurm may start the job again, which costs no retry
slurm-status-command: squeue # either value does the same: the workflow asks squeue, then sacct if your site has it
