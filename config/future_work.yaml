# What the thesis leaves to future work: diverse beams that draw their extensions, at other temperatures and lengths.
# The corpus and the agents are those of `reduced`.
only: [pragmatic]

pragmatic:
  corpus: {path: data/flickr8k}
  images: {shards: 4}
  speaker: {hidden: 256, epochs: 10, patience: 1}
  listener: {hidden: 256, epochs: 10, patience: 1}
  seeds: [0]
  difficulties: [hard]
  hard_pool: 25
  fluency: {games: 200, candidates: 1}
  top_k: null # so that the groups can draw from more than B tokens
  weight_sweep: [0.001, 0.5]
  temperature: [1, 0.5, 1.5]
  max_length: [10, 5, 20]
  decoders:
    - {decoder: multinomial, samples: 10}
    - {decoder: beam, samples: 10}
    - {decoder: diverse_beam, samples: 10, penalty: 0.01}
    - {decoder: sampled_diverse_beam, samples: 10, penalty: 0.01}
    - {decoder: nucleus_diverse_beam, samples: 10, penalty: 0.01, top_p: 0.9}
