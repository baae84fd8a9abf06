"""The temporal study and its jobs. A job trains a pack of runs, or plays or measures one."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from refgames import Job, Precheck, Setup, Study, Timings, Training
from refgames.config.plugins import is_plug_in, short_name
from refgames.jobs.job import Trial
from refgames.signalling.settings import BUILT_IN, Agents, Run, architecture_named
from refgames.studies.temporal.catalogue import catalogue
from refgames.studies.temporal.published import REPEATING_ENVS
from refgames.studies.temporal.settings import CONTROLS, Temporal, score_columns

_TABLES = (
    "curves usage correctness controls any_lag any_part descriptions untrained top_messages sample_rounds transcripts"
)
_STAGES, _MEASURES = "refgames.signalling.stages", "refgames.studies.temporal.measures"


def joined(settings: Temporal) -> list[str]:
    controls = [f"aggregates/snapshot_{name}.parquet" for name in CONTROLS]
    snapshots = ["snapshots.csv", *controls] if settings.snapshots else []
    return ["runs.csv", *(f"aggregates/{name}.parquet" for name in _TABLES.split()), *snapshots]


def packs(settings: Temporal) -> dict[str, list[Run]]:
    """Packs are named by coordinates, so growing the grid leaves the old ones as they are."""
    found: dict[str, list[Run]] = {}
    named = settings.with_short_names()
    axes = (named.architectures, named.losses, named.train_envs, named.repeat_chances, named.seeds)
    for run in (Run(*coordinates) for coordinates in product(*axes)):
        block = run.seed // settings.seeds_per_pack
        found.setdefault(f"{run.architecture}-p{run.repeat_chance}-block{block}", []).append(run)
    return {name: sorted(runs) for name, runs in found.items()}


def plan(settings: Temporal, setup: Setup) -> list[Job | Precheck]:
    named, trainings, measures = settings.with_short_names(), dict[str, Job](), dict[int, list[Job]]()
    # A snapshot is simply a shorter training, from which the next goes on.
    for epoch, (name, runs) in product(sorted({*settings.snapshots, settings.epochs}), packs(settings).items()):
        own_name = name if epoch == settings.epochs else f"{name}{{at}}@epoch={epoch}"
        training, measuring = _pack_jobs(own_name, runs, settings.model_copy(update={"epochs": epoch}), setup.threads)
        training.waits = [trainings[name]["weights"]] if name in trainings else []
        trainings[name] = training
        measures.setdefault(epoch, []).append(measuring)
    snapshots = [(epoch, job) for epoch in sorted(settings.snapshots) for job in measures[epoch]]
    count = len(measures) * sum(map(len, packs(settings).values()))
    aggregation = Job(
        "aggregate_runs",
        "",
        f"{_MEASURES}:aggregate_runs",
        {"tables": "work/points/temporal{key}/"},
        {
            "environments": named.eval_envs,
            "columns": score_columns(named.game.horizon) + named.metrics,
            "snapshot_epochs": [epoch for epoch, _ in snapshots],
        },
        {
            "measures": [job["measures"] for job in measures[settings.epochs]],
            "curves": [job["curves"] for job in trainings.values()],
            "snapshots": [job["measures"] for _, job in snapshots],
        },
        memory_mb=1500 + 4 * count,
        seconds=2,
        disk_mb=count / 5,
    )
    writes, reads = {"compute": "temporal/aggregates/compute.json"}, {"tables": aggregation["tables"]}
    tally = Job("tally_compute", "", f"{_MEASURES}:tally_compute", writes, {}, reads, is_local=True)
    return [aggregation, tally, *_prechecks(settings)]


def _pack_jobs(name: str, runs: list[Run], settings: Temporal, threads: int) -> tuple[Job, Job]:
    """Its training, and the measuring that follows from that."""
    architecture = architecture_named(
        next(each for each in settings.architectures if short_name(each) == runs[0].architecture)
    )
    # With all that the architecture ignores at its default, so that a change to that reruns nothing.
    ignored = {key: Agents.model_fields[key].default for key in architecture.unread(settings.agents.estimator)}
    code, count = architecture.code(settings.agents), len(runs)
    own = {short_name(each): each for each in settings.train_envs if is_plug_in(each)}
    built = {"runs": runs, "game": settings.game, "agents": settings.agents.model_copy(update=ignored)}
    folder, loads = "work/packs/{key}", (*code, *sorted(own.values()))
    # Plain agents take three times as long, and gain little from a GPU, where they take turns.
    is_packed = architecture.is_packed(settings.agents)
    weights_mb = 28 * settings.agents.hidden**2 * 4 / 1e6
    shape = built | {"runs": count, "size": settings.batch_size, "tf32": settings.tf32}
    shape |= {"code": code, "plain": architecture.plain}
    training = Job(
        "train_pack",
        name,
        f"{_STAGES}:train_pack",
        {"weights": f"{folder}/weights.safetensors", "curves": f"{folder}/curves.parquet"},
        built | settings.model_dump(include={"epochs", "train_rounds", "batch_size", "learning_rate", "tf32"}),
        unchecked={"code": code, "own_environments": own},
        loads=loads,
        training=Training("epochs", settings.epochs * math.ceil(settings.train_rounds / settings.batch_size)),
        is_tidy=True,
        threads=threads,
        memory_mb=_memory_mb(settings, count, settings.train_rounds),
        seconds=4 + count * settings.epochs * _seconds(settings, settings.train_rounds) * (1 if is_packed else 3),
        disk_mb=5 * count * weights_mb,  # twice the weights, and once more with Adam's state
        gpu_speedup=min(count, 30) if is_packed else 5,
        trial=Trial(f"A step of {count} {runs[0].architecture} runs", "refgames.signalling.checks:time_pack", shape),
    )
    where = {"environments": settings.eval_envs, "controlled": REPEATING_ENVS}
    evaluation = Job(
        "evaluate_pack",
        name,
        f"{_STAGES}:evaluate_pack",
        {"records": f"{folder}/records.parquet"},
        built | where | settings.model_dump(include={"eval_rounds", "batch_size"}),
        {"weights": training["weights"]},
        unchecked={"code": code},
        loads=loads,
        is_tidy=True,
        threads=threads,
        memory_mb=_memory_mb(settings, count, settings.eval_rounds),
        seconds=4 + count * 5 * _seconds(settings, settings.eval_rounds),
        disk_mb=count * settings.eval_rounds * (settings.game.distractors + 3) * settings.game.attributes * 5e-6,
        gpu_speedup=3,
    )
    return training, Job(
        "measure_pack",
        name,
        f"{_MEASURES}:measure_pack",
        {"measures": f"{folder}/measures/"},
        {"horizon": settings.game.horizon, "metrics": settings.metrics},
        {"records": evaluation["records"]},
        loads=tuple(settings.metrics),
        is_tidy=True,
        memory_mb=1000 + 15 * count,
        seconds=2 + count * (settings.eval_rounds / 4000) ** 2,
    )


def _prechecks(settings: Temporal) -> Iterator[Precheck]:
    def check(plug_in: str, kind: str, module: str = "refgames.signalling.prechecks", **arguments: Any) -> Precheck:
        return Precheck(plug_in, f"{module}:try_{kind}", {"game": settings.game, **arguments}, (plug_in,))

    batch, counts = settings.batch_size, (settings.train_rounds, settings.eval_rounds)
    batch_sizes = sorted({min(size, count) for count in counts for size in (batch, count % batch) if size})
    needs: Any = {"agents": settings.agents, "predicts_lag": "temporal" in settings.losses, "batch_sizes": batch_sizes}
    for name in (name for name in settings.architectures if name not in BUILT_IN):
        yield check(name, "agents" if architecture_named(name).plain else "packed", **needs)
    for environment, chance in product(filter(is_plug_in, settings.train_envs), settings.repeat_chances):
        yield check(environment, "environment", repeat_chance=chance)
    yield from (check(metric, "metric", _MEASURES, agents=settings.agents) for metric in settings.metrics)


def _seconds(settings: Temporal, rounds: int) -> float:
    """To train one run on so many rounds, fitted to the presets on two kinds of processor."""
    agents = settings.agents
    return rounds * agents.message_length * (agents.hidden + 50) ** 2 * 1.3e-9


def _memory_mb(settings: Temporal, runs: int, rounds: int) -> float:
    agents, game = settings.agents, settings.game
    weights = 40 * agents.hidden**2 * 4 * 8  # with gradients, Adam's state and a checkpoint's copy
    activations = settings.batch_size * agents.hidden * (30 * agents.message_length + 8 * game.distractors) * 4
    data = 4 * rounds * (game.distractors + 2) * game.attributes
    return 2500 + runs * (weights + activations + data) / 1e6


study = Study(
    "temporal",
    Temporal,
    question="Do agents invent a word for “the same as before”?",
    game=(
        "In each round a sender sees an object, the target, and says a few symbols. A receiver must then pick the "
        "target from a row of objects. Both are neural networks that start with no language, and learn one by "
        "playing. Some targets come up again, so a word for “the same as two rounds ago” could serve."
    ),
    source=(
        "Lipinski, Sobey, Cerutti and Norman (2023). It’s About Time: Temporal References in Emergent Communication. "
        "arXiv:2310.06555, whose table and figure numbers we keep."
    ),
    link="https://arxiv.org/abs/2310.06555",
    terms={
        "Run": "One pair of agents, trained with one random seed. An epoch is one pass over its training rounds.",
        "Lag": "How many rounds ago a repeated target was the target.",
        "M": "The percentage of a message’s uses that fall on a repeat at one lag. If 9 of its 10 uses do, M is 90%.",
        "The paper’s criterion": "A run has a temporal reference if any one message has M = 100%.",
        "Controls": "Our checks that such a message is a real word: it is used often and for several objects, it keeps "
        "its meaning in later rounds, and the receiver needs the true past to understand it.",
        "RG, TRG": "The referential game, whose targets are random, and the temporal referential game, in which a "
        "target repeats with the repetition chance.",
        "Hard, walk": "In a Hard game each wrong object differs from the target in one attribute. A walk is the easier "
        "form of it that made the published numbers.",
        "Always Same, Never Same": "Games in which a target stays for ten rounds, or never comes twice.",
        "Base, Temporal, TemporalR, Attention": "The architectures. Base has no memory of earlier rounds, and the "
        "others each have a different one.",
        "Temporal loss": "Training that also asks the receiver how long ago it saw the target. The regular loss asks "
        "only for the right pick.",
        "topsim": "Topographic similarity: the correlation between how much two objects differ and how much their "
        "messages do.",
        "posdis, bosdis": "How far each position in a message, or each symbol, stands for one attribute, from 0 to 1.",
    },
    modules=["refgames.studies.temporal.claims"],
    plan=plan,
    joined=joined,
    exhibits=catalogue,
    reader="refgames.studies.temporal.results:Results",
    opened="refgames.studies.temporal.results:Opened",
    pooled={"aggregates/compute.json": f"{_MEASURES}:pool_compute", "aggregates/transcripts.parquet": None},
    timings=Timings(tables=["table_4"]),
)
