# A far smaller game, with smaller networks that learn faster. About half an hour on one core.
# We have not run the papers' sizes, which are the defaults of brevity.py.
studies: [brevity:study]
brevity:
  # The seeds 0 to 19 were a trial.
  seeds: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49]
  game:
    inputs: 20 # papers: 1,000
    vocabulary: 20 # papers: 40
    longest: 6 # papers: 30
  training:
    steps: 6000
    batch_size: 128
    sender: 32 # hidden units; papers: 250
    receiver: 64 # papers: 600
    learning_rate: 0.003
    entropy_bonus: 0.7 # papers: 2
    cost: 0.2 # of a symbol, which is multiplied by the accuracy to the power 45; papers: 0.1
