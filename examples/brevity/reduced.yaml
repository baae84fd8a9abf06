# A far smaller game, with smaller networks that learn faster. About half a core-hour.
studies: [brevity:study]
brevity:
  game: {inputs: 20, vocabulary: 20, longest: 6}
  training: {steps: 6000, batch_size: 128, sender: 32, receiver: 64, learning_rate: 0.003, entropy_bonus: 0.7, cost: 0.2}
