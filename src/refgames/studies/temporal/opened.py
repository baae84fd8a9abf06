"""What the temporal study adds to `open_results`."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from refgames import Results, UserError, method
from refgames.config.changes import changes
from refgames.report.results import the_one


@method(as_attribute=True)
def runs(results: Results) -> pd.DataFrame:
    return results.at_every_point("runs")


@method
def pair(results: Results, epoch: int | None = None, **coordinates: Any) -> Any:
    """The `TrainedPair` with these coordinates. One that has a single value may be left out.

    `epoch` is that of a snapshot. Without it, the pair is as it was when its training ended.
    """
    from refgames.signalling.trained import TrainedPair
    from refgames.storage.tensors import read_about

    options = [
        (asdict(run) | point.values | ({} if epoch is None else {"epoch": pack["epochs"]}), (point.settings, job, run))
        for pack, point, job in results.runs_of("train_pack")
        if epoch is not None or pack["epochs"] == point.settings.epochs
        for run in pack["runs"]
    ]
    settings, job, run = the_one("run", options, coordinates if epoch is None else coordinates | {"epoch": epoch})
    with results.opening(job) as trained:
        weights = trained["weights"]
        if (about := read_about(weights)) and any(changes(about["settings"] | {"runs": about["runs"]}, job.settings)):
            raise UserError(f"{weights} was trained after these tables, with other settings: finish that run")
        return TrainedPair(weights, trained, trained["runs"].index(run), settings.architecture_of(run))
