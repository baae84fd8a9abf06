# The pragmatic study: corpus, features, games, agents, play, aggregates.


wildcard_constraints:
    model="[^/]+",
    seed="[^/]+",


# Fetch a pretrained model into the cache.
use rule stage as download_model with:
    input:
        reads("download_model"),
    output:
        folder=directory(f"{CONFIG.cache}/models/{{model}}"),
    log:
        f"{CONFIG.cache}/logs/{{model}}.log",
    localrule: True


# Fetch one of COCO's zip files into the cache.
use rule stage as download_coco with:
    input:
        reads("download_coco"),
    output:
        file=f"{CONFIG.cache}/coco2017/{{archive}}",
    log:
        f"{CONFIG.cache}/logs/{{archive}}.log",
    localrule: True


# Draw and caption a synthetic corpus.
use rule stage as draw_scenes with:
    input:
        reads("draw_scenes"),
    output:
        folder=directory(f"{WORK}/scenes{{at}}"),
    log:
        f"{LOGS}/draw_scenes{{at}}.log",


# Check every image, and list the usable ones.
use rule stage as index_corpus with:
    input:
        reads("index_corpus"),
    output:
        corpus=f"{WORK}/corpus{{at}}.parquet",
        summary=f"{WORK}/corpus{{at}}.json",
    log:
        f"{LOGS}/index_corpus{{at}}.log",


# Choose the agents' vocabulary, and write the captions in it.
use rule stage as tokenize_captions with:
    input:
        reads(
            "tokenize_captions", corpus=rules.index_corpus.output.corpus, tokenizer=rules.download_model.output.folder
        ),
    output:
        captions=f"{WORK}/captions{{at}}.safetensors",
        tokenizer_copy=f"{WORK}/tokenizer{{at}}.json",
    log:
        f"{LOGS}/tokenize_captions{{at}}.log",


# Encode a shard of the images with a ResNet.
use rule stage as extract_features with:
    input:
        reads("extract_features", corpus=rules.index_corpus.output.corpus, model=rules.download_model.output.folder),
    output:
        features=f"{WORK}/features/{{shard}}.safetensors",
    log:
        f"{LOGS}/extract_features/{{shard}}.log",


# Embed the development captions, for hard games.
use rule stage as embed_captions with:
    input:
        reads("embed_captions", corpus=rules.index_corpus.output.corpus, model=rules.download_model.output.folder),
    output:
        embeddings=f"{WORK}/caption_embeddings{{at}}.safetensors",
    log:
        f"{LOGS}/embed_captions{{at}}.log",


# Draw the targets, and their distractors at each difficulty.
use rule stage as draw_games with:
    input:
        reads(
            "draw_games",
            corpus=rules.index_corpus.output.corpus,
            features=rules.extract_features.output.features,
            embeddings=rules.embed_captions.output.embeddings,
        ),
    output:
        games=f"{WORK}/games{{at}}.parquet",
    log:
        f"{LOGS}/draw_games{{at}}.log",


# Train a speaker, a listener or a judge.
use rule stage as train_agent with:
    input:
        reads(
            "train_agent",
            captions=rules.tokenize_captions.output.captions,
            features=rules.extract_features.output.features,
        ),
    output:
        weights=f"{WORK}/agents/{{agent}}.safetensors",
    log:
        f"{LOGS}/train_agent/{{agent}}.log",


# Encode a shard of the games' images with a pretrained model.
use rule stage as encode_images with:
    input:
        reads(
            "encode_images",
            corpus=rules.index_corpus.output.corpus,
            games=rules.draw_games.output.games,
            model=rules.download_model.output.folder,
        ),
    output:
        views=f"{WORK}/views/{{shard}}.safetensors",
    log:
        f"{LOGS}/encode_images/{{shard}}.log",


# Play every game with one decoder setting.
use rule stage as play_games with:
    input:
        reads("play_games", **seated("speaker", "listener")),
    output:
        record=f"{WORK}/play/{{play}}.parquet",
        timing=f"{WORK}/play/{{play}}.json",
    log:
        f"{LOGS}/play_games/{{play}}.log",


# Judge every candidate of an agent seed, and the corpus's own captions.
use rule stage as judge_games with:
    input:
        reads("judge_games", records=rules.play_games.output.record, **seated("judge")),
    output:
        verdicts=f"{WORK}/verdicts/{{seed}}.parquet",
        on_captions=f"{WORK}/corpus_play/{{seed}}.parquet",
    log:
        f"{LOGS}/judge_games/{{seed}}.log",


# Score a speaker's utterances with a language model.
use rule stage as score_fluency with:
    input:
        reads("score_fluency", records=rules.play_games.output.record, model=rules.download_model.output.folder),
    output:
        fluency=f"{WORK}/fluency/{{seed}}/texts.parquet",
        samples=f"{WORK}/fluency/{{seed}}/samples.parquet",
    log:
        f"{LOGS}/score_fluency/{{seed}}.log",


# Re-rank, and reduce the records of one point of a sweep to tidy tables.
use rule stage as aggregate_cells with:
    input:
        reads(
            "aggregate_cells",
            records=rules.play_games.output.record,
            timings=rules.play_games.output.timing,
            verdicts=rules.judge_games.output.verdicts,
            corpus_records=rules.judge_games.output.on_captions,
            fluency=rules.score_fluency.output.fluency,
            fluency_samples=rules.score_fluency.output.samples,
        ),
    output:
        folder=directory(f"{WORK}/points/pragmatic{{at}}"),
    log:
        f"{LOGS}/aggregate_cells{{at}}.log",


# Keep the main point's account of its corpus with the aggregates.
use rule stage as describe_corpus with:
    input:
        reads(
            "describe_corpus",
            summary=rules.index_corpus.output.summary,
            captions=rules.tokenize_captions.output.captions,
        ),
    output:
        file=f"{RESULTS}/pragmatic/aggregates/corpus.json",
    log:
        f"{LOGS}/describe_corpus.log",
    localrule: True


# Join the points.
use rule stage as join_cells with:
    input:
        reads("join_cells", points=rules.aggregate_cells.output.folder, after=rules.describe_corpus.output.file),
    output:
        tables=study_files("pragmatic", ".csv", ".parquet"),
    log:
        f"{LOGS}/join_cells.log",


# Keep a few games to look at.
use rule stage as pick_samples with:
    input:
        reads(
            "pick_samples",
            corpus=rules.index_corpus.output.corpus,
            games=rules.draw_games.output.games,
            records=rules.play_games.output.record,
            verdicts=rules.judge_games.output.verdicts,
        ),
    output:
        samples=f"{RESULTS}/pragmatic/aggregates/samples.json",
        pictures=directory(f"{RESULTS}/pragmatic/pictures"),
    log:
        f"{LOGS}/pick_samples.log",
