"""Studies of referential games, run by one workflow. These are the names with which one is written."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from refgames.captioning.corpus.reading import read_corpus
    from refgames.config.sections import Section
    from refgames.jobs.job import Job, Training
    from refgames.logs.analysis import analyse
    from refgames.report.explorer import explorer
    from refgames.report.results import open_results
    from refgames.report.verdicts import difference, mean, share, trend
    from refgames.runtime.errors import UserError
    from refgames.study.declarations import Exhibit, Precheck, Setup, Study, Timings, claim, figure, page, step, table

__version__ = "0.3.0"
__all__ = [
    "Exhibit", "Job", "Precheck", "Section", "Setup", "Study", "Timings", "Training", "UserError",
    "analyse", "claim", "difference", "explorer", "figure", "mean", "open_results", "page", "read_corpus", "share",
    "step", "table", "trend",
]  # fmt: skip
_MODULES = {
    "Section": "config.sections",
    "UserError": "runtime.errors",
    "analyse": "logs.analysis",
    "explorer": "report.explorer",
    "open_results": "report.results",
    "read_corpus": "captioning.corpus.reading",
    **dict.fromkeys(["Job", "Training"], "jobs.job"),
    **dict.fromkeys(["difference", "mean", "share", "trend"], "report.verdicts"),
}


def __getattr__(name: str) -> Any:
    """Each is imported when it is first used, since planning needs no pandas, and some jobs need next to nothing."""
    if name not in __all__:
        raise AttributeError(f"refgames has no {name}")
    return getattr(import_module(f"refgames.{_MODULES.get(name, 'study.declarations')}"), name)
