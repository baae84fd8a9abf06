# Smaller networks that learn faster, so that a listener's life can be a third as long.
# It has 24 lives in the place of 50. About 45 minutes on one core.
studies: [teaching:study]
teaching:
  networks: {hidden: 32, learning_rate: 0.004, bonus: 0.12}
  steps: 48000
  lifetime: 2000
  population: 2
  pupils: 10
  lessons: 330
