# The conventions study, on three sets of games that people played. docs/conventions.md says how to get them.
only: [conventions]

conventions:
  games:
    photographs:
      path: data/games/coco-pairs/trials.csv
      columns: {game: gameid, trial: trialNum, repetition: repNum, target: targetImg, message: msg, choice: clickedImg}
      tuning: 18
      explored: true
    tangrams:
      path: data/games/tangram-pairs/trials.csv
      columns:
        {game: gameid, trial: trialNum, repetition: repetitionNum, target: intendedName, message: contents, choice: clickedObj}
      pictures: images/tangram_{}.png
      tuning: 24
    groups:
      path: data/games/refbank/hawkins2023_frompartners
      tuning: 7
  players:
    encoder: {model: google/siglip-base-patch16-224, memory: sentence-transformers/all-MiniLM-L6-v2}
    vlm: {model: HuggingFaceTB/SmolVLM-256M-Instruct}
    reranking:
      model: HuggingFaceTB/SmolVLM-256M-Instruct
      reranker: google/siglip-base-patch16-224
      memory: sentence-transformers/all-MiniLM-L6-v2
    judge: {model: google/siglip2-base-patch16-224, memory: sentence-transformers/all-mpnet-base-v2}
  matches:
    - {listener: encoder, controls: [own, no_history, other, blind]}
    - {listener: vlm, controls: [own, blind], sets: [photographs], games: 8}
    - {speaker: vlm, listener: judge, controls: [own, no_history], sets: [photographs], games: 8}
    - {speaker: reranking, listener: judge, sets: [photographs], games: 8}
