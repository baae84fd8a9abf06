"""Prints api.md, the page of public names, from their docstrings. `make schema` writes it."""

import importlib
import inspect
import re

PACKAGES = ("", ".config", ".signalling", ".captioning", ".decoding", ".metrics", ".stats", ".report", ".storage")


def entry(name: str, value: object) -> str:
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        return ""
    is_called = inspect.isfunction(value) or not (hasattr(value, "model_fields") or issubclass(value, str | Exception))
    parameters = f"({', '.join(inspect.signature(value).parameters)})" if is_called else ""
    summary = inspect.cleandoc(value.__doc__ or "").partition(">>>")[0].strip().partition("\n\n")[0]
    if not summary or summary.startswith(f"{name}("):  # as a dataclass describes itself
        raise ValueError(f"{name} is public, and needs a docstring")
    first_sentence = re.split(r"(?<=\.) (?=[A-Z`])", " ".join(summary.split()))[0]
    return f"- `{name}{parameters}`: {first_sentence}"


def page() -> str:
    lines = [
        "# Public names",
        "",
        "This page has the first sentence of each docstring. In Python, `help(name)` gives the rest.",
    ]
    for package in (importlib.import_module(f"refgames{ending}") for ending in PACKAGES):
        entries = {name: entry(name, getattr(package, name)) for name in sorted(package.__all__, key=str.lower)}
        lines += ["", f"## {package.__name__}", "", *filter(None, entries.values())]
        if others := [f"`{name}`" for name, line in entries.items() if not line]:
            lines.append(f"- Constants, types and variants of the above: {', '.join(others)}")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
