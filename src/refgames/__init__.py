"""Studies of referential games, run by one workflow. These are the names with which one is written."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.captioning.corpus.reading import read_corpus
    from refgames.captioning.sources import Corpus, Model
    from refgames.commands.one_job import run_job
    from refgames.config.sections import Section
    from refgames.jobs.job import Job, Training, Trial
    from refgames.logs.analysis import analyse
    from refgames.report.explorer import explorer
    from refgames.report.opened import open_results
    from refgames.report.results import Compared, Results, Scores, counted, where
    from refgames.report.table import Table, p_value
    from refgames.report.verdicts import difference, mean, share, trend
    from refgames.runtime.errors import UserError
    from refgames.runtime.progress import progress
    from refgames.runtime.seeds import seed_from
    from refgames.study.declarations import (
        Input,
        Setup,
        Study,
        Timings,
        claim,
        derived,
        figure,
        method,
        page,
        precheck,
        step,
        table,
    )

__version__ = "0.3.0"
__all__, __getattr__ = exports(__file__)
