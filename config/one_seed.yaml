# A tenth of `reduced`'s temporal runs, to compare with results/reference. Its target `temporal` needs no dataset.
extends: reduced
temporal:
  seeds: [0]
