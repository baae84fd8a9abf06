# Where a word for the past is likeliest: the temporal loss and the most repeats, for all of the paper's epochs.
# It needs no dataset. docs/reproducing.md gives its cost.
only: [temporal]

temporal:
  architectures: [temporal, temporal_r]
  losses: [temporal]
  train_envs: [trg]
  repeat_chances: [0.75]
  seeds_per_pack: 5
  epochs: 600
  snapshots: [0, 30, 100, 300, 600]
