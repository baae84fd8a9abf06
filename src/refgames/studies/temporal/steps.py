"""The temporal study's steps. A job trains a pack of runs, or plays or measures one."""

import math
from typing import Any

from refgames import Input, Trial, precheck, step
from refgames.config import is_plug_in, short_name
from refgames.signalling import Agents
from refgames.signalling.settings import Run

from .published import REPEATING_ENVS
from .settings import CONTROLS, Temporal, score_columns


def _pack_name(settings: Temporal, runs: list[Run], epochs: int) -> str:
    name = f"{runs[0].architecture}-p{runs[0].repeat_chance}-block{runs[0].seed // settings.seeds_per_pack}"
    return name if epochs == settings.epochs else f"{name}{{at}}@epoch={epochs}"


def _built(settings: Temporal, runs: list[Run]) -> dict[str, Any]:
    """How a pack's agents are built. What they ignore is at its default, so that a change to that reruns nothing."""
    architecture, agents = settings.architecture_of(runs[0]), settings.agents
    ignored = {key: Agents.model_fields[key].default for key in architecture.unread(agents.estimator)}
    return {"agents": agents.model_copy(update=ignored), "code": Input(value=architecture.code(agents))}


def _for_training(settings: Temporal, runs: list[Run]) -> dict[str, Any]:
    plug_ins = {short_name(name): name for name in settings.train_envs if is_plug_in(name)}
    return _built(settings, runs) | {"own_environments": Input(value=plug_ins)}


def _is_packed(settings: Temporal, runs: list[Run]) -> bool:
    """Plain agents take three times as long, and gain little from a GPU, where they take turns."""
    return settings.architecture_of(runs[0]).is_packed(settings.agents)


def _minutes(agents: Agents, rounds: float) -> float:
    """To start, and to train on so many rounds. It is fitted to the presets, on two kinds of processor."""
    return (4 + rounds * agents.message_length * (agents.hidden + 50) ** 2 * 1.3e-9) / 60


def _memory_mb(settings: Temporal, runs: list[Run]) -> float:
    agents, game = settings.agents, settings.game
    weights = 1280 * agents.hidden**2  # with gradients, Adam's state and a checkpoint's copy
    activations = 4 * settings.batch_size * agents.hidden * (30 * agents.message_length + 8 * game.distractors)
    data = 4 * max(settings.train_rounds, settings.eval_rounds) * (game.distractors + 2) * game.attributes
    return 2500 + len(runs) * (weights + activations + data) / 1e6


def _trial(settings: Temporal, runs: list[Run]) -> Trial:
    built, plain = _built(settings, runs), settings.architecture_of(runs[0]).plain
    shape = {"runs": len(runs), "game": settings.game, "size": settings.batch_size, "tf32": settings.tf32}
    arguments = built | shape | {"code": built["code"].value, "plain": plain}
    return Trial(
        f"A step of {len(runs)} {runs[0].architecture} runs", "refgames.signalling.checks:time_pack", arguments
    )


train_pack = step(
    "refgames.signalling.stages:train_pack",
    over=lambda lengths, packs: {"epochs": lengths, "runs": packs},
    key=_pack_name,
    given=_for_training,
    files={"weights": "packs/{key}/weights.safetensors", "training_curves": "packs/{key}/curves.parquet"},
    longer="epochs",
    steps=lambda epochs, train_rounds, batch_size: epochs * math.ceil(train_rounds / batch_size),
    minutes=lambda settings, runs, epochs: _minutes(
        settings.agents, len(runs) * epochs * settings.train_rounds * (1 if _is_packed(settings, runs) else 3)
    ),
    memory_mb=_memory_mb,
    disk_mb=lambda runs, agents: len(runs) * agents.hidden**2 * 5.6e-4,  # twice the weights, and Adam's state
    gpu_speedup=lambda settings, runs: min(len(runs), 30) if _is_packed(settings, runs) else 5,
    trial=_trial,
)
evaluate_pack = step(
    "refgames.signalling.stages:evaluate_pack",
    key=_pack_name,
    given=lambda settings, runs: (
        _built(settings, runs) | {"environments": settings.eval_envs, "controlled": REPEATING_ENVS}
    ),
    files={"records": "packs/{key}/records.parquet"},
    minutes=lambda agents, runs, eval_rounds: _minutes(agents, 5 * len(runs) * eval_rounds),
    memory_mb=_memory_mb,
    disk_mb=lambda runs, eval_rounds, game: len(runs) * eval_rounds * (game.distractors + 3) * game.attributes * 5e-6,
    gpu_speedup=3,
)
measure_pack = step(
    "refgames.studies.temporal.measures:measure_pack",
    key=_pack_name,
    given=lambda game: {"horizon": game.horizon},
    files={"measures": "packs/{key}/measures/"},
    minutes=lambda runs, eval_rounds: (2 + len(runs) * (eval_rounds / 4000) ** 2) / 60,
    memory_mb=lambda runs: 1000 + 15 * len(runs),
)


def _tables(snapshots: list[int]) -> list[str]:
    names = "curves usage correctness descriptions untrained top_messages sample_rounds transcripts"
    tables = ["runs.csv", *(f"{name}.parquet" for name in (*names.split(), *CONTROLS))]
    return [*tables, "snapshots.csv", *(f"snapshot_{name}.parquet" for name in CONTROLS)] if snapshots else tables


aggregate_runs = step(
    "refgames.studies.temporal.measures:aggregate_runs",
    by=[],
    given=lambda settings, made: {
        "environments": list(settings.environment_labels),
        "columns": score_columns(settings.game.horizon) + settings.metric_names,
        "training_curves": made("training_curves", epochs=settings.epochs),
    },
    tables=_tables,
    merge={"transcripts": None},
    minutes=0.05,
    memory_mb=lambda lengths, packs: 1500 + 4 * len(lengths) * sum(map(len, packs)),
    disk_mb=lambda lengths, packs: len(lengths) * sum(map(len, packs)) / 5,
)
tally_compute = step(
    "refgames.studies.temporal.measures:tally_compute",
    given=lambda made, setup: {"tables": Input(made("runs").files), "results": Input(value=setup.results)},
    keeps={"compute": "aggregates/compute.json"},
    merge={"compute": "refgames.studies.temporal.measures:pool_compute"},
    minutes=0,
)


def _batches(settings: Temporal) -> dict[str, Any]:
    batch, counts = settings.batch_size, (settings.train_rounds, settings.eval_rounds)
    sizes = {min(size, count) for count in counts for size in (batch, count % batch) if size}
    return {"predicts_lag": "temporal" in settings.losses, "batch_sizes": sorted(sizes)}


try_architecture = precheck(
    "refgames.signalling.prechecks:try_architecture",
    over=lambda architectures: {"plug_in": list(filter(is_plug_in, architectures))},
    given=_batches,
)
try_environment = precheck(
    "refgames.signalling.prechecks:try_environment",
    over=lambda train_envs, repeat_chances: {
        "plug_in": list(filter(is_plug_in, train_envs)),
        "repeat_chance": repeat_chances,
    },
)
try_metric = precheck("refgames.signalling.prechecks:try_metric", over=lambda metrics: {"plug_in": metrics})
