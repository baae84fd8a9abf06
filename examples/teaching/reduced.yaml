# Smaller networks that learn faster, so that a listener's life can be a third as long.
# It has 12 lives in the place of 50. About half an hour on one core.
studies: [teaching:study]
teaching:
  networks: {hidden: 32, learning_rate: 0.004, bonus: 0.12}
  steps: 24000
  lifetime: 2000
  population: 2
  pupils: 10
  lessons: 330
