"""The two studies, as the workflow and the command line see them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from refgames.config import Config
from refgames.pragmatic.catalogue import catalogue as pragmatic_catalogue
from refgames.report.exhibit import Exhibit
from refgames.temporal.catalogue import catalogue as temporal_catalogue


class Study(NamedTuple):
    name: str
    catalogue: Callable[[Any], list[Exhibit]]

    @property
    def reader(self) -> str:
        """The class that reads its aggregates. It is named and not imported, to keep pandas out of planning."""
        return f"refgames.{self.name}.results:Results"

    @property
    def claims(self) -> str:
        return f"refgames.{self.name}.claims:CLAIMS"

    @property
    def agreement(self) -> str:
        return f"refgames.{self.name}.agreement:agreement"


STUDIES = {"temporal": Study("temporal", temporal_catalogue), "pragmatic": Study("pragmatic", pragmatic_catalogue)}


def all_exhibits(config: Config) -> list[Exhibit]:
    return [exhibit for study in STUDIES.values() for exhibit in study.catalogue(getattr(config, study.name))]
