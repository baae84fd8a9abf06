# Does anything change after `reduced` stops? One cell of the temporal grid, trained for all of the paper's epochs.
# It needs no dataset. docs/reproducing.md gives its cost.
only: [temporal]

temporal:
  losses: [regular]
  train_envs: [trg]
  repeat_chances: [0.5]
  seeds: [0, 1, 2]
  epochs: 600
  snapshots: [0, 30, 100, 300, 600]
