# The thesis's question, asked of a pretrained captioner beside our LSTM, and decided by a pretrained judge beside ours.
# The corpus and our agents are those of `reduced`. About 2 core-hours.
only: [pragmatic]

pragmatic:
  corpus: {path: data/flickr8k}
  images: {shards: 4}
  speaker:
    model: [lstm, HuggingFaceTB/SmolVLM-256M-Instruct]
    prompt: Write a short caption for this photo.
    opening: A photo of # or it would spend its tokens on "In the foreground of this image"
    hidden: 256
    epochs: 10
    patience: 1
  listener: {hidden: 256, epochs: 10, patience: 1}
  judge:
    model: [lstm, google/siglip-base-patch16-224]
  seeds: [0]
  games: 200
  hard_pool: 25
  max_length: 14
  top_k: null
  decoders:
    - {decoder: multinomial, samples: 5}
    - {decoder: beam, samples: 5}
    - {decoder: diverse_beam, samples: 5, penalty: [0.2, 0.8, 0.01]}
    - {decoder: hamming_beam, samples: 5, penalty: 0.8}
    - {decoder: nucleus, samples: 5, top_p: 0.9}
    - {decoder: stochastic_beam, samples: 5}
    - {decoder: beam, samples: 5, rationality: 5}
