"""A table, a figure or a page of a study, with its caption and its files."""

import re
from dataclasses import dataclass, field
from typing import Any

SUMMARY = ("index.html", "report.html", "claims.csv", "numbers.tex", "provenance.json")
"""The files of a results folder that cover all its studies."""
FORMATS = {"table": ("csv", "md", "tex"), "figure": ("png", "pdf"), "page": ("html",)}
_SENTENCE_END = re.compile(r"(?<!i\.e|e\.g| vs)\. ")


@dataclass(frozen=True)
class Exhibit:
    study: str
    kind: str
    name: str
    caption: str
    """Its first sentence is also its title."""
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """Its coordinates, if it is one of a family."""
    needs: str = ""
    prominence: str = "plain"
    whole_sweep: bool = False

    @property
    def number(self) -> str | None:
        """Where it stands in its paper, if it does: `table_5_1` is Table 5.1."""
        kind, _, digits = self.name.partition("_")
        return f"{kind.title()} {digits.replace('_', '.')}" if kind == self.kind and digits[:1].isdigit() else None

    @property
    def title(self) -> str:
        heading = _SENTENCE_END.split(self.caption, 1)[0].removesuffix(".")
        return f"{self.number}: {heading}" if self.number else heading

    @property
    def explanation(self) -> str:
        return "".join(_SENTENCE_END.split(self.caption, 1)[1:])

    @property
    def label(self) -> str:
        """For LaTeX, in whose labels a user's name can keep only its plain letters and digits."""
        return f"tab:{self.study}:" + re.sub(r"\W", lambda char: f"-{ord(char[0]):x}", self.name, flags=re.ASCII)

    @property
    def stem(self) -> str:
        """Its path within a results folder, short of the format."""
        return f"{self.study}/{self.kind}s/{self.name}"

    @property
    def paths(self) -> list[str]:
        bare = [f"{self.study}/tabulars/{self.name}.tex"] if self.kind == "table" else []
        return [*(f"{self.stem}.{suffix}" for suffix in FORMATS[self.kind]), *bare]
