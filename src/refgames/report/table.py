"""A table, and how it is written as CSV, Markdown and LaTeX. Whatever a cell holds stays text in each.

The columns of a long table line up on LaTeX's second pass. A character that pdfLaTeX lacks is printed as its code.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from refgames.storage.files import number_as_text

Format = str | Callable[[float], str]

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}",
    "–": "--", "—": "---", "’": "'", "“": "``", "”": "''", "−": "$-$", "×": r"$\times$", "±": r"$\pm$", "²": "$^2$",
    "γ": r"$\gamma$", "λ": r"$\lambda$", "δ": r"$\delta$", "ε": r"$\varepsilon$", "ß": r"\ss{}", "§": r"\S{}",
}  # fmt: skip
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_LATEX_PAGE_ROWS = 45
_NUMERALS = (
    "Zero One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen Fifteen Sixteen Seventeen "
    "Eighteen Nineteen"
)


def p_value(p: float) -> str:
    """Formats a p-value for a table."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


@dataclass(frozen=True)
class Table:
    """A table's rows, with a format for each column and a note."""

    rows: list[dict[str, Any]]
    formats: Mapping[str, Format] = field(default_factory=dict)
    """For the numbers of a column, in print. The format of a column that is not named is that of "*"."""
    note: str = ""
    if_empty: str = "Nothing in this grid belongs here."

    def _filled(self) -> list[dict[str, Any]]:
        return self.rows or [{"Result": self.if_empty}]

    def as_csv(self) -> str:
        """Numbers keep their digits."""
        text = io.StringIO()
        writer = csv.DictWriter(text, list(self._filled()[0]), lineterminator="\n")
        writer.writerow({name: _for_spreadsheet(name) for name in writer.fieldnames})
        writer.writerows({name: _for_spreadsheet(value) for name, value in row.items()} for row in self._filled())
        return text.getvalue()

    def printed(self, number: str | None, caption: str, stamp: str) -> "Printed":
        rows = self._filled()
        cells = [
            [_format(value, self.formats.get(name, self.formats.get("*", "g"))) for name, value in row.items()]
            for row in rows
        ]
        numeric = [any(isinstance(row[name], Real) for row in rows) for name in rows[0]]
        return Printed(number, caption, f"{self.note} {stamp}".strip(), list(rows[0]), cells, numeric)


@dataclass(frozen=True)
class Printed:
    """A table whose cells are all text."""

    number: str | None
    caption: str
    note: str
    header: list[str]
    cells: list[list[str]]
    numeric: list[bool]

    def as_text(self) -> str:
        """The cells alone, lined up for a terminal."""
        columns = [
            [cell.rjust(max(map(len, column))) if numeric else cell.ljust(max(map(len, column))) for cell in column]
            for column, numeric in zip(zip(self.header, *self.cells, strict=True), self.numeric, strict=True)
        ]
        return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))

    def as_markdown(self) -> str:
        header, *body = ([*map(_markdown, row)] for row in [self.header, *self.cells])
        rule = ["--:" if numeric else "---" for numeric in self.numeric]
        grid = "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])
        number = f"**{_markdown(self.number)}.** " if self.number else ""
        return f"{number}{_markdown(self.caption)}\n\n{grid}\n{_markdown(self.note)}\n"

    def as_tabular(self) -> str:
        """The cells alone, for a float of the author's own. It needs the package booktabs."""
        columns, top, body = self._latex_parts()
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *top, *body, r"\bottomrule", r"\end{tabular}%", ""])

    def as_latex(self, label: str) -> str:
        """The table with its caption and its note. It needs the packages booktabs, graphicx and longtable."""
        columns, top, body = self._latex_parts()
        caption = rf"\caption{{{latex(self.caption)}}}\label{{{label}}}"
        note = rf"{{\footnotesize {latex(self.note)}\par}}"
        if len(body) > _LATEX_PAGE_ROWS:
            lines = [
                r"\begingroup\scriptsize\setlength{\tabcolsep}{2pt}",
                rf"\begin{{longtable}}{{{columns}}}",
                rf"{caption} \\",
                *top,
                r"\endfirsthead",
                *top,
                r"\endhead",
                *body,
                r"\bottomrule",
                r"\end{longtable}",
                note,
                r"\endgroup",
            ]
        else:
            lines = [
                r"\begin{table}[htbp]",
                r"\centering\small",
                caption,
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                self.as_tabular() + r"}\par\smallskip",
                note,
                r"\end{table}",
            ]
        return "\n".join(lines) + "\n"

    def _latex_parts(self) -> tuple[str, list[str], list[str]]:
        """The alignment of the columns, and the lines of the head and of the body."""
        names = [_stacked(name) if self.numeric[place] else latex(name) for place, name in enumerate(self.header)]
        header, *body = (" & ".join(row) + r" \\" for row in [names, *(map(latex, row) for row in self.cells)])
        return "".join("r" if numeric else "l" for numeric in self.numeric), [r"\toprule", header, r"\midrule"], body


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and math.isnan(value))


def _format(value: Any, form: Format) -> str:
    if _is_missing(value):
        return "–"
    if isinstance(value, str | Integral):
        return " ".join(str(value).split())
    return format(value, form) if isinstance(form, str) else form(value)


def _for_spreadsheet(value: Any) -> str:
    if not isinstance(value, str):
        return "" if _is_missing(value) else number_as_text(value)
    return inert(value)


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|<>&$~]", r"\\\g<0>", text)


def _stacked(name: str) -> str:
    r"""A long name over short numbers takes two lines, or it would shrink the whole table.

    >>> print(_stacked("Always Same, published"), _stacked("By the listener"))
    \shortstack[r]{Always Same,\\published} \shortstack[r]{By\\the listener}
    """
    lines = r"\\".join(map(latex, re.split("(?<=,) " if ", " in name else " ", name, maxsplit=1)))
    return rf"\shortstack[r]{{{lines}}}"


def latex(text: str) -> str:
    return "".join(map(_latex_char, text))


def macro_name(*words: str) -> str:
    """LaTeX allows letters alone in the name of a command.

    >>> macro_name("T15", "passes low"), macro_name("R3", "saved at 0.05"), macro_name("T9", "temporal_r")
    ('TFifteenPassesLow', 'RThreeSavedAtZeroPointZeroFive', 'TNineTemporalR')
    """
    parts = re.findall(r"[A-Za-z]+|1?\d", " ".join(words).replace(".", " point "))
    return "".join(_NUMERALS.split()[int(part)] if part.isdigit() else part.capitalize() for part in parts)


def _latex_char(char: str) -> str:
    if char in _LATEX or " " <= char <= "~":
        return _LATEX.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # pdfLaTeX stops at a character that its fonts lack
