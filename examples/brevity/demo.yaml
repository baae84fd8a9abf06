# Too short to decide a claim. It shows that all runs, and what the page looks like.
studies: [brevity:study]
brevity:
  seeds: [0]
  game: {inputs: 10, vocabulary: 8, longest: 4}
  training: {steps: 400, batch_size: 64, sender: 32, receiver: 32, learning_rate: 0.01, entropy_bonus: 0.5}
