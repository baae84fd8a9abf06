"""The jobs of the temporal study: for each rule, its stage, the settings that it sees, and its cost."""

from refgames.jobs.job import Job, Plan
from refgames.temporal.grid import Run, packs
from refgames.temporal.settings import Temporal

AGGREGATES = ("curves", "usage", "correctness", "controls", "untrained", "top_messages", "sample_rounds")
_STAGES = "refgames.temporal"


def plan(settings: Temporal, threads: int) -> Plan:
    grid = packs(settings)
    runs = sum(map(len, grid.values()))
    horizon = {"horizon": settings.game.horizon}
    return {
        "train_pack": {name: _training(settings, pack, threads) for name, pack in grid.items()},
        "evaluate_pack": {name: _evaluation(settings, pack, threads) for name, pack in grid.items()},
        "measure_pack": {
            name: Job(
                f"{_STAGES}.measures:measure_pack",
                horizon,
                memory_mb=1000 + 15 * len(pack),
                cpu_minutes=2 + len(pack) * (settings.eval_rounds / 4000) ** 2 / 15,
            )
            for name, pack in grid.items()
        },
        "aggregate_runs": {
            "": Job(f"{_STAGES}.aggregate:aggregate_runs", horizon, sources=[*grid], memory_mb=1500 + 4 * runs)
        },
    }


def _training(settings: Temporal, runs: list[Run], threads: int) -> Job:
    seen = {"game", "agents", "epochs", "train_rounds", "batch_size", "learning_rate", "tf32"}
    return Job(
        f"{_STAGES}.training:train_pack",
        {"runs": runs, **settings.model_dump(include=seen)},
        loads=(f"{_STAGES}.architectures.{runs[0].architecture}",),
        threads=threads,
        memory_mb=_memory_mb(settings, len(runs), settings.train_rounds),
        cpu_minutes=2 + len(runs) * settings.epochs * _minutes(settings, settings.train_rounds),
        gpu_speedup=min(len(runs), 30),
    )


def _evaluation(settings: Temporal, runs: list[Run], threads: int) -> Job:
    return Job(
        f"{_STAGES}.evaluation:evaluate_pack",
        {"runs": runs, **settings.model_dump(include={"game", "agents", "eval_rounds", "batch_size"})},
        loads=(f"{_STAGES}.architectures.{runs[0].architecture}",),
        threads=threads,
        memory_mb=_memory_mb(settings, len(runs), settings.eval_rounds),
        cpu_minutes=2 + len(runs) * 5 * _minutes(settings, settings.eval_rounds),
        gpu_speedup=3,
    )


def _minutes(settings: Temporal, rounds: int) -> float:
    """To train one run on so many rounds: about twice what the slowest architecture takes on one core."""
    agents = settings.agents
    return rounds * agents.message_length * (agents.hidden + 32) ** 2 / 2e10


def _memory_mb(settings: Temporal, runs: int, rounds: int) -> float:
    agents, game = settings.agents, settings.game
    weights = 40 * agents.hidden**2 * 4 * 8  # with gradients, Adam's state and a checkpoint's copy
    activations = settings.batch_size * agents.hidden * (30 * agents.message_length + 8 * game.distractors) * 4
    data = 4 * rounds * (game.distractors + 2) * game.attributes
    return 2500 + runs * (weights + activations + data) / 1e6
