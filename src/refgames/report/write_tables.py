import pkgutil
from dataclasses import asdict
from pathlib import Path

from refgames.report.exhibit import Exhibit
from refgames.storage.files import write_json, write_text


def write_tables(reader: str, exhibits: list[Exhibit], results: Path, out: Path, for_page: Path | None = None) -> None:
    """Write tables of one study, whose results class is `reader`, from the folder `results` into the folder `out`."""
    study = pkgutil.resolve_name(reader)(results / exhibits[0].study)
    shown = {}
    for exhibit in exhibits:
        table = pkgutil.resolve_name(exhibit.function)(study, **exhibit.arguments)
        printed = table.printed(exhibit.number, exhibit.caption, study.stamp_of(exhibit.whole_sweep))
        texts = [table.as_csv(), printed.as_markdown(), printed.as_latex(exhibit.label), printed.as_tabular()]
        for path, text in zip(exhibit.paths, texts, strict=True):
            write_text(out / path, text)
        shown[exhibit.stem] = asdict(printed)
    if for_page:
        write_json(for_page, {"tables": shown})
