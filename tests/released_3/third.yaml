# What made this folder, at commit 0dd8713.
extends: demo
studies: [temporal, pragmatic, recall, naming:study]
temporal:
  architectures: [temporal, lab:linear_agents]
  train_envs: [trg, lab:low_values]
  repeat_chances: [0.5]
  losses: [regular]
  seeds: [0]
  epochs: 3
  snapshots: [1]
  train_rounds: 65
  eval_rounds: 40
  batch_size: 16
  game: {values: 4, horizon: 2}
  agents: {hidden: 4, vocabulary: 5, message_length: 2}
pragmatic:
  corpus: {train_scenes: 30, dev_scenes: 8}
  images: {size: 32}
  text: {tokenizer: words}
  speaker: {hidden: 4, epochs: 2, batch_size: 16}
  listener: {hidden: 2, epochs: 1}
  games: 8
  difficulties: [easy]
  decoders:
    - {decoder: beam, samples: 5}
  fluency: {games: 2}
recall:
  memories: [episodic]
  lures: [2]
  eval_rounds: 100
  agents: {hidden: 4, vocabulary: 5}
  training: {steps: 20, rounds: 500, batch_size: 16}
