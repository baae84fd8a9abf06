"""The description of a table or a figure. It is light, since the workflow lists them all while it plans."""

from dataclasses import dataclass, field
from typing import Any, Literal

FORMATS = {"table": ("csv", "md", "tex"), "figure": ("png", "pdf")}


@dataclass(frozen=True)
class Exhibit:
    study: str
    kind: Literal["table", "figure"]
    name: str
    caption: str
    function: str
    """As "module:function". It takes the study's results, then `arguments`, and returns a table or a figure."""
    arguments: dict[str, Any] = field(default_factory=dict)
    needs_pictures: bool = False

    @property
    def module(self) -> str:
        return self.function.partition(":")[0]

    @property
    def family(self) -> str:
        return self.module.rpartition(".")[2]

    @property
    def is_test(self) -> bool:
        """Whether it is one of the many tables of significance tests, which the page folds away."""
        return self.family in ("normality", "comparisons", "significance")

    @property
    def number(self) -> str | None:
        """Where it stands in its paper, if it does: `table_5_1` is Table 5.1."""
        kind, _, digits = self.name.partition("_")
        return f"{kind.title()} {digits.replace('_', '.')}" if kind == self.kind and digits[:1].isdigit() else None

    @property
    def title(self) -> str:
        return self.number or self.name.replace("_", " ").capitalize()

    @property
    def stem(self) -> str:
        """Its path within a results folder, short of the format."""
        return f"{self.study}/{self.kind}s/{self.name}"

    @property
    def paths(self) -> list[str]:
        return [f"{self.stem}.{suffix}" for suffix in FORMATS[self.kind]]
