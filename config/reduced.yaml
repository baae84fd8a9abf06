# Every cell at the published sizes, with fewer epochs, and Flickr8k in place of COCO.
# docs/reproducing.md gives its cost.
temporal:
  seeds_per_pack: 1 # so that one seed, run alone, gives the same numbers
  epochs: 30

pragmatic:
  corpus: {path: data/flickr8k}
  images: {shards: 4}
  speaker: {hidden: 256, epochs: 10, patience: 1}
  listener: {hidden: 256, epochs: 10, patience: 1}
  hard_pool: 25
  fluency: {games: 200}

recall:
  seeds: [0, 1, 2, 3, 4]
