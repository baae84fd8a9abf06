"""The jobs of the pragmatic study: for each rule, its stage, the settings that it sees, and its cost."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import product
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

from refgames.captioning.corpus.coco import COCO_BYTES, COCO_FILES
from refgames.captioning.corpus.layouts import corpus_folder, find_layout
from refgames.captioning.models import cache_name, is_on_hub, model_folder
from refgames.errors import UserError
from refgames.jobs.job import Job, Plan, Source, Training, joined
from refgames.jobs.trials import Trial
from refgames.plugins import is_plug_in
from refgames.pragmatic.decoders import decoder_named
from refgames.pragmatic.grid import Method, methods, shown_methods
from refgames.pragmatic.keys import ROLES, Keys
from refgames.pragmatic.settings import Pragmatic
from refgames.pragmatic.sources import (
    borrowed,
    borrowed_settings,
    caption_files,
    hub_models,
    needs_similarity,
    split_settings,
)
from refgames.seeds import seed_from
from refgames.study import Setup
from refgames.sweeps import Sweep

_STAGES = "refgames.captioning"


def plan(sweep: Sweep[Pragmatic], setup: Setup) -> Plan:
    every = [Keys(point, setup.places) for point in sweep.points]
    jobs = joined(*(part(keys, setup) for keys in every for part in (_downloads, _data_jobs, _game_jobs)))
    main, settings = Keys(sweep.main, setup.places), sweep.main.settings
    shown, memory = shown_methods(settings), sum(job.memory_mb / 10 for job in jobs["aggregate_cells"].values())
    samples = Job(
        "refgames.pragmatic.samples:pick_samples",
        {"methods": shown, **settings.model_dump(include={"speaker_weight", "length_alpha"})},
        {"corpus": main.corpus, "games": main.games, "records": [main.play(settings.seeds[0], each) for each in shown]},
        locations={"root": corpus_folder(_corpus_source(main, setup))},
    )
    points = {"points": list(jobs["aggregate_cells"])}
    return jobs | {
        "join_cells": {"": Job("refgames.report.points:join_points", reads=points, memory_mb=2000 + memory)},
        "describe_corpus": {"": Job("refgames.report.saving:copy_json", reads={"source": main.corpus})},
        "pick_samples": {"": samples},
    }


def trials(sweep: Sweep[Pragmatic]) -> list[Trial]:
    return [
        Trial(method.decoder, f"{_STAGES}.trials:try_decoder", _decoding(point.settings, method, seed=0))
        for point in sweep.points
        for method in methods(point.settings)
        if is_plug_in(method.decoder)
    ]


def _corpus_source(keys: Keys, setup: Setup) -> Path:
    corpus = keys.point.settings.corpus
    if corpus.path:
        return Path(corpus.path)
    return setup.results / "work" / f"scenes{keys.corpus}" if corpus.synthetic else setup.cache / "coco2017"


def _model(name: str) -> Source:
    return cache_name(name) if is_on_hub(name) else Path(name)


def _agent(keys: Keys, setup: Setup, seed: int, role: str) -> Source | Callable[[], Any]:
    settings = keys.point.settings
    theirs = partial(borrowed, settings, setup.results, "agents/{}.safetensors", methodcaller("agent", seed, role))
    return theirs if settings.agents_from else keys.agent(seed, role)


def _images(settings: Pragmatic) -> int:
    """A user's corpus is not read while planning, so it is taken to be as large as COCO."""
    corpus = settings.corpus
    return corpus.train_scenes + corpus.dev_scenes if corpus.synthetic else 125_000


def _likely_images(settings: Pragmatic) -> float:
    """For estimates of time. A user's corpus is judged by the size of its captions, which errs on the high side."""
    with suppress(UserError, OSError):
        if path := settings.corpus.path:
            return min(_images(settings), sum(file.stat().st_size for file in find_layout(Path(path)).files) / 300)
    return _images(settings)


def _feature_mb(settings: Pragmatic) -> float:
    return _images(settings) * 2048 * 4 / 1e6


def _downloads(keys: Keys, setup: Setup) -> Plan:
    settings = keys.point.settings
    archives = {} if settings.corpus.path or settings.corpus.synthetic else COCO_FILES
    return {
        "download_model": {
            name: Job(
                f"{_STAGES}.models:download_model",
                {"model": model},
                download=model_folder(model, setup.cache),
                disk_mb=300,
            )
            for name, model in hub_models(settings).items()
        },
        "download_coco": {
            name: Job(
                f"{_STAGES}.corpus.coco:download_file",
                {"url": url, "md5": md5, "sizes": COCO_BYTES},
                download=setup.cache / "coco2017" / name,
                disk_mb=COCO_BYTES[name] / 1e6,
            )
            for name, (url, md5) in archives.items()
        },
    }


def _data_jobs(keys: Keys, setup: Setup) -> Plan:
    settings, source, threads = keys.point.settings, _corpus_source(keys, setup), setup.threads
    corpus, images, text, count = settings.corpus, settings.images, settings.text, _images(settings)
    likely = _likely_images(settings)
    scenes, theirs = (
        {"train": corpus.train_scenes, "dev": corpus.dev_scenes},
        partial(borrowed, settings, setup.results),
    )
    drawing = Job(f"{_STAGES}.corpus.scenes:draw_scenes", scenes, seconds=1 + count / 1500, disk_mb=count / 1000)
    embedding = Job(
        f"{_STAGES}.similarity:embed_captions",
        reads={"corpus": keys.corpus, "model": _model(settings.caption_encoder)},
        threads=threads,
        memory_mb=4000,
        seconds=8 + likely / (500 if corpus.synthetic else 50),
        gpu_speedup=5,
        disk_mb=likely / 2000,
    )

    def corpus_files() -> list[Path]:
        if corpus.path:
            return caption_files(settings, source)
        return [source] if corpus.synthetic else [source / name for name in COCO_FILES]

    return {
        "draw_scenes": {keys.corpus: drawing} if corpus.synthetic else {},
        "index_corpus": {
            keys.corpus: Job(
                f"{_STAGES}.corpus.index:index_corpus",
                {"max_left_out": corpus.max_left_out, **split_settings(settings)},
                {"after": corpus_files, "trained_on": partial(theirs, "corpus{}.parquet", attrgetter("corpus"))},
                sources={"corpus": corpus.path or corpus.builtin, "agents_from": settings.agents_from},
                locations={"source": source},
                memory_mb=2000 + count / 100,
                seconds=1 + likely / (2000 if corpus.synthetic else 150),
            )
        },
        "tokenize_captions": {
            keys.captions: Job(
                f"{_STAGES}.captions:tokenize_captions",
                text.model_dump(exclude={"tokenizer"}),
                {
                    "corpus": keys.corpus,
                    "tokenizer": _model(text.tokenizer),
                    "trained_on": partial(theirs, "captions{}.safetensors", attrgetter("captions")),
                },
                memory_mb=2000 + count / 50,
                seconds=3 + likely / 2000,
                disk_mb=3 + likely / 2000,
            )
        },
        "extract_features": {
            key: Job(
                f"{_STAGES}.features:extract_features",
                {"size": images.size, "crop_pct": images.crop_pct, "shard": shard, "shards": images.shards},
                {"corpus": keys.corpus, "model": _model(model)},
                locations={"root": corpus_folder(source)},
                threads=threads,
                memory_mb=4000,
                seconds=8 + likely / images.shards * (images.size / 224) ** 2 / 11,
                disk_mb=likely / images.shards * 0.005,
                gpu_speedup=8,
            )
            for model in (images.encoder, images.judge_encoder)
            for shard, key in enumerate(keys.features(model))
        },
        "embed_captions": {keys.embeddings: embedding} if needs_similarity(settings, "text") else {},
    }


def _game_jobs(keys: Keys, setup: Setup) -> Plan:
    settings = keys.point.settings
    grid, seeds, games, memory = methods(settings), settings.seeds, settings.games, 3000 + 4 * _feature_mb(settings)
    drawing = settings.model_dump(include={"distractors", "difficulties", "hard_pool"})
    views = {
        "features": keys.features(settings.images.encoder) if needs_similarity(settings, "visual") else [],
        "embeddings": keys.embeddings if needs_similarity(settings, "text") else [],
    }
    fluency = {
        **settings.fluency.model_dump(exclude={"model"}),
        "seed": settings.game_seed,
        "speaker_weights": sorted({*settings.weight_sweep, settings.speaker_weight}),
        "length_alpha": settings.length_alpha,
    }
    plays = {seed: {keys.play(seed, method): _playing(keys, setup, method, seed) for method in grid} for seed in seeds}
    played, scored = [key for own in plays.values() for key in own], [f"{seed}{keys.whole}" for seed in seeds]
    trained = [] if settings.agents_from else product(seeds, ROLES)
    choice = settings.model_dump(include={"speaker_weight", "weight_sweep", "length_alpha"})
    return {
        "draw_games": {
            keys.games: Job(
                f"{_STAGES}.games:draw_games",
                {"count": games, "seed": settings.game_seed, **drawing},
                {"corpus": keys.corpus, **views},
                memory_mb=memory,
                seconds=3 + games / 200,
            )
        },
        "train_agent": {keys.agent(seed, role): _training(keys, setup, role, seed) for seed, role in trained},
        "play_games": {key: job for own in plays.values() for key, job in own.items()},
        "play_corpus_captions": {
            keys.corpus_play(seed): Job(
                f"{_STAGES}.matches:play_corpus_captions",
                {"seed": settings.game_seed},
                _judging(keys, setup, seed),
                sources=borrowed_settings(settings),
                memory_mb=memory,
                seconds=3 + games / 1000,
            )
            for seed in seeds
        },
        "score_fluency": {
            key: Job(
                f"{_STAGES}.fluency:score_fluency",
                fluency,
                {"records": list(plays[seed]), "model": _model(settings.fluency.model)},
                threads=setup.threads,
                memory_mb=4000,
                seconds=10 + len(grid) * min(games, settings.fluency.games) / 25,
                gpu_speedup=5,
            )
            for seed, key in zip(seeds, scored, strict=True)
        },
        "aggregate_cells": {
            keys.whole: Job(
                "refgames.pragmatic.aggregate:aggregate_cells",
                {
                    "point": keys.point.values,
                    "seeds": seeds,
                    "methods": grid,
                    **choice,
                    "fluency_games": fluency["games"],
                },
                {
                    **dict.fromkeys(["records", "timings"], played),
                    **dict.fromkeys(["fluency", "fluency_samples"], scored),
                    "corpus_records": [keys.corpus_play(seed) for seed in seeds],
                },
                memory_mb=2000 + len(played) * games / 200,
                seconds=2 + len(played) * games / 2500,
            )
        },
    }


def _training(keys: Keys, setup: Setup, role: str, seed: int) -> Job:
    settings = keys.point.settings
    agent = settings.speaker if role == "speaker" else settings.listener
    encoder = settings.images.judge_encoder if role == "judge" else settings.images.encoder
    seconds_per_image = agent.hidden / 256 * (_output_cost(settings) if role == "speaker" else 0.4) / 150
    return Job(
        f"{_STAGES}.training:train_agent",
        {"role": role, "seed": seed, "agent": agent},
        {"captions": keys.captions, "features": keys.features(encoder)},
        sources={
            "corpus": settings.corpus,
            "encoder": encoder,
            **settings.images.model_dump(include={"size", "crop_pct"}),
        },
        training=Training("agent.epochs", rounded=("features",)),
        threads=setup.threads,
        memory_mb=3000 + 4 * _feature_mb(settings),
        seconds=4 + agent.epochs * _likely_images(settings) * seconds_per_image,
        disk_mb=agent.hidden / 256 * 50 * _output_cost(settings),
        gpu_speedup=20,
    )


def _judging(keys: Keys, setup: Setup, seed: int) -> dict[str, Any]:
    return {
        "games": keys.games,
        **dict.fromkeys(["captions", "tokenizer"], keys.captions),
        "judge_features": keys.features(keys.point.settings.images.judge_encoder),
        "judge": _agent(keys, setup, seed, "judge"),
    }


def _decoding(settings: Pragmatic, method: Method, seed: int) -> dict[str, Any]:
    decoder, own = decoder_named(method.decoder), asdict(method)
    # The seed is shared by an agent seed's samplers, and is the same whatever else the grid holds.
    values = {
        **dict(settings),
        **own,
        "groups": method.groups or method.samples,
        "seed": seed_from(settings.game_seed, seed),
    }
    options = {argument: values[source] for argument, source in decoder.options.items()}
    # What its entry in the grid sets, a plug-in must take.
    options |= {key: own[key] for key in decoder.offered if own.get(key) is not None}
    offered = {
        key: values[key] for key in decoder.offered if key not in options and (key not in own or key == "groups")
    }
    return {"options": {"samples": method.samples, "max_length": settings.max_length, **options}, "offered": offered}


def _playing(keys: Keys, setup: Setup, method: Method, seed: int) -> Job:
    settings, decoder = keys.point.settings, decoder_named(method.decoder).function
    images = 1 if method.rationality is None else (settings.distractors + 1) * len(settings.difficulties)
    steps = settings.games * method.samples * settings.max_length * images
    return Job(
        f"{_STAGES}.matches:play_games",
        {
            "decoder": decoder,
            **_decoding(settings, method, seed),
            "rationality": method.rationality,
            "labels": {"seed": seed, "method": method.name},
        },
        {
            **_judging(keys, setup, seed),
            "features": keys.features(settings.images.encoder),
            **{role: _agent(keys, setup, seed, role) for role in ("speaker", "listener")},
        },
        sources=borrowed_settings(settings),
        loads=(decoder,),
        threads=setup.threads,
        memory_mb=3500 + 3 * _feature_mb(settings) + steps / 1000 + _beliefs_mb(settings, method),
        seconds=3.5 + steps * settings.speaker.hidden / 256 * _output_cost(settings) / 25_000,
        disk_mb=steps / 300_000,
        gpu_speedup=5,
    )


def _beliefs_mb(settings: Pragmatic, method: Method) -> float:
    """RSA holds several numbers for each of a chunk's rows, images and tokens."""
    return 0 if method.rationality is None else 250 * (settings.distractors + 1) * _output_cost(settings)


def _output_cost(settings: Pragmatic) -> float:
    """Of the speaker's output layer, against one of 10,000 tokens."""
    return 5 if settings.text.whole_vocabulary else 0.3 if settings.corpus.synthetic else 2.5
