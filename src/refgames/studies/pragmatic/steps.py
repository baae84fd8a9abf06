"""The pragmatic study's steps. Those that are `lazy` run only for the models that a configuration seats."""

from pathlib import Path
from typing import Any

from refgames import Input, Setup, precheck, seed_from, step
from refgames.captioning.models import REVISIONS, model_folder
from refgames.captioning.sources import pretrained
from refgames.config import is_plug_in

from . import costs
from .grid import Method, methods, shown_difficulties, shown_methods
from .settings import RELEASED_WEIGHT, ROLES, Pragmatic, decoder_named
from .sources import (
    checked_model,
    corpus_source,
    encoders,
    folder_name,
    images_root,
    lent,
    likely_images,
    model_gb,
    most_images,
    needs_similarity,
    wanted_of_corpus,
)

index_corpus = step(
    "refgames.captioning.corpus.index:index_corpus",
    given=lambda settings, setup, corpus: {
        "source": corpus_source(settings, setup),
        "max_left_out": corpus.max_left_out,
        "wanted": wanted_of_corpus(settings),
        "options": corpus.reading,
        "trained_on": lent(settings, setup, "index_corpus", "corpus"),
    },
    files={"corpus": "corpus{key}.parquet", "summary": "corpus{key}.json"},
    minutes=lambda settings, corpus: 0.02 + likely_images(settings) / (120_000 if corpus.synthetic else 9000),
    memory_mb=lambda settings: 2000 + most_images(settings) / 100,
)
tokenize_captions = step(
    "refgames.captioning.vocabulary:tokenize_captions",
    lazy=True,
    given=lambda settings, setup, text: {
        **dict(text),
        "tokenizer": pretrained(text.tokenizer, setup),
        "trained_on": lent(settings, setup, "tokenize_captions", "captions"),
    },
    files={"captions": "captions{key}.safetensors", "tokenizer_copy": "tokenizer{key}.json"},
    minutes=lambda settings: 0.05 + likely_images(settings) / 120_000,
    memory_mb=costs.memory_with_features,
    disk_mb=lambda settings: 3 + likely_images(settings) / 2000,
)
describe_corpus = step(
    "refgames.captioning.vocabulary:describe_corpus",
    given=lambda settings: {} if settings.seated("lstm") else {"captions": None},
    keeps={"file": "aggregates/corpus.json"},
    minutes=0,
)
extract_features = step(
    "refgames.captioning.features:extract_features",
    lazy=True,
    over=lambda images: {"encoder": [images.encoder, images.judge_encoder], "shard": range(images.shards)},
    key=lambda encoder, shard: f"{folder_name(encoder)}{{at}}/{shard}",
    given=lambda settings, setup, images, encoder: {
        **images.model_dump(include={"size", "crop_pct", "shards"}),
        "root": images_root(settings, setup),
        "model": checked_model(encoders(settings)[encoder], encoder, "encoder", setup),
    },
    files={"features": "features/{key}.safetensors"},
    minutes=lambda settings, images: 0.13 + likely_images(settings) / images.shards * (images.size / 224) ** 2 / 660,
    memory_mb=4000,
    disk_mb=lambda settings, images: likely_images(settings) / images.shards / 200,
    gpu_speedup=8,
)
embed_captions = step(
    "refgames.captioning.similarity:embed_captions",
    lazy=True,
    given=lambda setup, caption_encoder: {"model": checked_model("caption_encoder", caption_encoder, "text", setup)},
    files={"embeddings": "caption_embeddings{key}.safetensors"},
    minutes=lambda settings, corpus: 0.13 + likely_images(settings) / (30_000 if corpus.synthetic else 3000),
    memory_mb=4000,
    disk_mb=lambda settings: likely_images(settings) / 2000,
    gpu_speedup=5,
)
draw_games = step(
    "refgames.captioning.games:draw_games",
    by=[],
    given=lambda settings, made, images: {
        "count": settings.games,
        "seed": settings.game_seed,
        "features": made("features", encoder=images.encoder) if needs_similarity(settings, "visual") else None,
        "embeddings": made("embeddings") if needs_similarity(settings, "text") else None,
    },
    files={"games": "games{key}.parquet"},
    minutes=lambda games: 0.05 + games / 12_000,
    memory_mb=costs.memory_with_features,
)
train_agent = step(
    "refgames.captioning.training:train_agent",
    lazy=True,
    over=lambda settings, seeds: [
        {"role": role, "seed": seed, "encoder": settings.encoder_of(role)} for seed in seeds for role in ROLES
    ],
    by="encoder",
    key="{seed}/{role}",
    # Newer code may round the features otherwise, so kept weights know those by the settings that shape them.
    given=lambda settings, role, images: {
        "agent": settings.training(role),
        "corpus": settings.corpus,
        **images.model_dump(include={"size", "crop_pct"}),
    },
    rounded=["features"],
    files={"weights": "agents/{key}.safetensors"},
    longer="agent.epochs",
    steps=0,
    minutes=costs.training_minutes,
    memory_mb=costs.memory_with_features,
    disk_mb=lambda settings, role: settings.training(role).hidden / 5 * costs.output_cost(settings),
    gpu_speedup=20,
)


def _viewer(settings: Pragmatic, role: str) -> dict[str, Any]:
    """The coordinates of a pretrained model's views of the images. A listener and a judge may share them."""
    seat = settings.seat(role)
    return {"model": seat.model, "speaker": seat if role == "speaker" else None}


def _for_viewing(settings: Pragmatic, setup: Setup, model: str, speaker: Any) -> dict[str, Any]:
    role = next(role for role in ROLES if _viewer(settings, role) == {"model": model, "speaker": speaker})
    checked = checked_model(f"{role}.model", model, role, setup)
    return {"model": checked, "shards": settings.images.shards, "root": images_root(settings, setup)}


encode_images = step(
    "refgames.captioning.pretrained.players:encode_images",
    lazy=True,
    over=lambda settings, images: [
        {**_viewer(settings, role), "part": part, "shard": shard}
        for role in settings.seated("pretrained")
        for part in ("targets", "distractors")
        for shard in range(images.shards)
    ],
    key=lambda model, part, shard: f"{folder_name(model)}{{at}}/{part}-{shard}",
    given=_for_viewing,
    files={"views": "views/{key}.safetensors"},
    minutes=lambda settings, setup, model, speaker, part: costs.viewing(settings, setup, model, speaker, part)[0],
    disk_mb=lambda settings, setup, model, speaker, part: costs.viewing(settings, setup, model, speaker, part)[1],
    # Its weights may be in 16 bits, and a CPU holds them twice.
    memory_mb=lambda settings, setup, model, speaker, part: (
        2500 + 4000 * model_gb(model, setup) + 3 * costs.viewing(settings, setup, model, speaker, part)[1]
    ),
    gpu_speedup=10,
)


def _seated(settings: Pragmatic, setup: Setup, made: Any, seed: int, *roles: str, **part: str) -> dict[str, Any]:
    """All that these roles read. Our own agents among them share an encoder. `part` limits a speaker's views."""
    found: dict[str, Any] = {"root": images_root(settings, setup), "bfloat16": False}
    for role in roles:
        seat = found[f"{role}_seat"] = settings.seat(role)
        if seat.kind == "lstm":
            encoder = settings.encoder_of(role)
            found |= {"captions": made("captions"), "tokenizer": made("tokenizer_copy")}
            found["features"] = made("features", encoder=encoder)
            theirs = lent(settings, setup, "train_agent", "weights", role=role, seed=seed)
            found[role] = theirs or made("weights", role=role, seed=seed, encoder=encoder)
        elif seat.kind == "pretrained":
            found[f"{role}_views"] = made("views", **_viewer(settings, role), **(part if role == "speaker" else {}))
            found |= {role: pretrained(seat.model, setup), "bfloat16": settings.bfloat16}
    return found


def _decoding(settings: Pragmatic, method: Method, seed: int = 0) -> dict[str, Any]:
    """The `options` that the decoder must take, and those that are `offered` to a plug-in, in case it names them."""
    of_entry = {key: value for key in ("groups", "penalty", "top_p") if (value := getattr(method, key)) is not None}
    shared = {
        "groups": method.samples,
        "temperature": settings.temperature,
        "length_alpha": settings.length_alpha,
        "top_k": settings.tokens_offered(method.samples),
        # It is shared by an agent seed's samplers, and is the same whatever else the grid holds.
        "seed": seed_from(settings.game_seed, seed),
    }
    options: dict[str, object] = {"samples": method.samples, "max_length": settings.max_length}
    if is_plug_in(method.decoder):
        return {"options": options | of_entry, "offered": {key: shared[key] for key in shared if key not in of_entry}}
    values = dict(settings) | shared | of_entry
    options |= {argument: values[key] for argument, key in decoder_named(method.decoder).options.items()}
    return {"options": options, "offered": {}}


def _for_playing(settings: Pragmatic, setup: Setup, made: Any, seed: int, method: Method) -> dict[str, Any]:
    part = {} if method.may_ask_for_distractors else {"part": "targets"}
    return {
        **_seated(settings, setup, made, seed, "speaker", "listener", **part),
        **_decoding(settings, method, seed),
        # By name, so that an edit to either outdates only the games that use it.
        "decoder": decoder_named(method.decoder).function,
        "rsa": None if method.rationality is None else "refgames.decoding.rsa:incremental_rsa",
        "rationality": method.rationality,
        "labels": {"seed": seed, "method": method.name},
    }


play_games = step(
    "refgames.captioning.playing:play_games",
    over=lambda settings, seeds: {"seed": seeds, "method": methods(settings)},
    key="{seed}/{method.name}",
    given=_for_playing,
    files={"record": "play/{key}.parquet", "timing": "play/{key}.json"},
    minutes=costs.playing_minutes,
    memory_mb=costs.playing_memory,
    disk_mb=lambda settings, method: costs.decoding_steps(settings, method) / 300_000,
    gpu_speedup=5,
)
judge_games = step(
    "refgames.captioning.playing:judge_games",
    over="seeds",
    key="{seed}",
    given=lambda settings, setup, made, seed: (
        _seated(settings, setup, made, seed, "judge")
        | {"seed": settings.game_seed, "records": made("record", seed=seed)}
    ),
    files={"verdicts": "verdicts/{key}.parquet", "on_captions": "corpus_play/{key}.parquet"},
    minutes=lambda settings, setup: (
        0.05 + costs.texts_of_a_seed(settings) * (1 / 400_000 + costs.seat_gb(settings, setup, "judge") / 600)
    ),
    memory_mb=lambda settings, setup: (
        costs.memory_with_features(settings)
        + costs.seat_gb(settings, setup, "judge") * (4000 + costs.texts_of_a_seed(settings) / 200)
    ),
    gpu_speedup=5,
)
score_fluency = step(
    "refgames.captioning.fluency:score_fluency",
    over="seeds",
    key="{seed}",
    given=lambda settings, setup, made, seed, fluency: {
        **dict(fluency),
        "model": checked_model("fluency.model", fluency.model, "text", setup),
        "records": made("record", seed=seed),
        "seed": settings.game_seed,
        "speaker_weights": sorted({*settings.weight_sweep, settings.speaker_weight, RELEASED_WEIGHT, 1}),
    },
    files={"fluency": "fluency/{key}/texts.parquet", "fluency_samples": "fluency/{key}/samples.parquet"},
    minutes=lambda settings, games, fluency: 0.17 + len(methods(settings)) * min(games, fluency.games) / 1500,
    memory_mb=4000,
    gpu_speedup=5,
)
aggregate_cells = step(
    "refgames.studies.pragmatic.aggregate:aggregate_cells",
    by=[],
    given=lambda settings, made: {
        "methods": methods(settings),
        "fluency_games": settings.fluency.games,
        "shown_methods": [method.name for method in shown_methods(settings)],
        "shown_difficulties": shown_difficulties(settings),
        "records": made("record"),
        "timings": made("timing"),
    },
    tables=["cells.csv", "outcomes.parquet", "sweep.parquet", "candidates.parquet"],
    merge={
        "cells": "refgames.studies.pragmatic.pooling:pool_cells",
        "sweep": "refgames.studies.pragmatic.pooling:pool_weights",
        **dict.fromkeys(["candidates", "samples", "people"]),
    },
    minutes=lambda settings: 0.03 + costs.games_played(settings) / 150_000,
    memory_mb=lambda settings: 2000 + costs.games_played(settings) / 200,
    disk_mb=lambda settings: costs.games_played(settings) / 20_000,
)
pick_samples = step(
    "refgames.studies.pragmatic.aggregate:pick_samples",
    by=[],
    given=lambda settings, setup, made, seeds: {
        "root": images_root(settings, setup),
        "methods": shown_methods(settings),
        "shown_difficulties": shown_difficulties(settings),
        "records": Input([made("record", seed=seeds[0], method=method).files for method in shown_methods(settings)]),
        "verdicts": made("verdicts", seed=seeds[0]),
    },
    keeps={"samples": "aggregates/samples.json", "pictures": "pictures/"},
    minutes=0.02,
)
judge_by_people = step(
    "refgames.studies.pragmatic.people:judge_by_people",
    only=lambda people: people.answers,
    given=lambda people: {"folder": Input(Path(people.answers), path=people.answers)},
    keeps={"answers": "aggregates/people.parquet"},
    minutes=0,
)


def _tried(settings: Pragmatic, kind: str, *roles: str) -> dict[str, list[str]]:
    names = [settings.seat(role).model for role in settings.seated(kind) if role in roles]
    return {"plug_in" if kind == "plug-in" else "name": names}


def _fetched(setup: Setup, name: str) -> dict[str, Any]:
    return {"folder": pretrained(name, setup)._replace(value=model_folder(name, setup.cache))}


def _memory_of(setup: Setup, name: str) -> float:
    return 2500 + 4000 * model_gb(name, setup)


try_decoder = precheck(
    "refgames.captioning.prechecks:try_decoder",
    over=lambda settings: [
        {"plug_in": method.decoder, "method": method} for method in methods(settings) if is_plug_in(method.decoder)
    ],
    given=_decoding,
)
try_speaker = precheck(
    "refgames.captioning.prechecks:try_speaker", over=lambda settings: _tried(settings, "plug-in", "speaker")
)
try_listener = precheck(
    "refgames.captioning.prechecks:try_listener", over=lambda settings: _tried(settings, "plug-in", "listener", "judge")
)
try_encoder = precheck(
    "refgames.captioning.features:try_encoder",
    over=lambda settings: {"name": encoders(settings)},
    only=lambda name: name not in REVISIONS or not name.startswith("timm/"),  # the presets' own need no trial
    given=_fetched,
    memory_mb=_memory_of,
)
try_captioner = precheck(
    "refgames.captioning.pretrained.players:try_captioner",
    over=lambda settings: _tried(settings, "pretrained", "speaker"),
    given=lambda settings, setup, name: _fetched(setup, name) | {"seat": settings.seat("speaker")},
    memory_mb=_memory_of,
)
try_dual_encoder = precheck(
    "refgames.captioning.pretrained.players:try_dual_encoder",
    over=lambda settings: _tried(settings, "pretrained", "listener", "judge"),
    given=_fetched,
    memory_mb=_memory_of,
)
