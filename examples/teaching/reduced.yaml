# Smaller networks that learn faster, so that a listener's life can be a third as long.
# About 45 minutes on one core. It has 20 runs of each regime, where the paper has 1,000.
studies: [teaching:study]
teaching:
  networks:
    hidden: 32 # paper: 100
    learning_rate: 0.004 # paper: 0.001
    bonus: 0.12 # the speaker's entropy bonus, which is 0.06 for the sum over both symbols; paper: 0.1 for that sum
  steps: 48000 # 24 lives; paper: 50
  lifetime: 2000 # paper: 6,000
  population: 2 # paper: 2 and 10
  pupils: 10 # paper: 30
  lessons: 330 # paper: 1,000
