# All three studies, with small agents and drawn scenes. Under 10 minutes on two cores.
temporal:
  seeds: [0, 1, 2]
  seeds_per_pack: 3
  epochs: 13
  train_rounds: 4096
  eval_rounds: 640
  batch_size: 64
  learning_rate: 0.004
  game: {attributes: 3, values: 12, distractors: 2}
  agents: {hidden: 32, vocabulary: 16, message_length: 3, heads: 2}

pragmatic:
  corpus: {builtin: scenes}
  images: {encoder: timm/resnet18.a1_in1k, size: 64, shards: 1}
  speaker: {hidden: 64, epochs: 12, dropout: 0.1, learning_rate: 0.005}
  listener: {hidden: 64, epochs: 12, dropout: 0.1, learning_rate: 0.005}
  seeds: [0]
  games: 200
  hard_pool: 25
  caption_encoder: sentence-transformers/all-MiniLM-L6-v2
  fluency: {model: distilbert/distilgpt2, games: 25, candidates: 1}

recall:
  memories: [none, episodic]
  lures: [0, 2]
  message_lengths: [3]
  symbol_costs: [0.05]
  seeds: [0]
  eval_rounds: 2000
  game: {attributes: 4, values: 6, distractors: 5, horizon: 4}
  agents: {hidden: 32, vocabulary: 16}
  training: {steps: 700, rounds: 20000, batch_size: 64, learning_rate: 0.01}
