"""Every job of a configuration: both studies', and those that report on them."""

from pathlib import Path

from refgames.config import Config
from refgames.jobs.job import Job, Plan
from refgames.pragmatic import plan as pragmatic
from refgames.pragmatic import sources
from refgames.report.exhibit import Exhibit
from refgames.studies import STUDIES, all_exhibits
from refgames.temporal import plan as temporal

_REPORT = "refgames.report"


def results_folder(config: Config) -> Path:
    return Path("results", config.name)


def corpus_source(config: Config) -> Path:
    return sources.corpus_source(config.pragmatic, results_folder(config) / "work", Path(config.cache))


def table_families(config: Config) -> dict[str, list[Exhibit]]:
    families: dict[str, list[Exhibit]] = {}
    for exhibit in all_exhibits(config):
        if exhibit.kind == "table":
            families.setdefault(f"write_{exhibit.study}_{exhibit.family}_tables", []).append(exhibit)
    return families


def plan(config: Config) -> Plan:
    studies = temporal.plan(config.temporal, config.threads) | pragmatic.plan(
        config.pragmatic, corpus_source(config), config.threads
    )
    return studies | _exhibit_jobs(config) | _report_jobs(config)


def _module(name: str) -> str:
    return name.partition(":")[0]


def _exhibit_jobs(config: Config) -> Plan:
    folders = {"results": results_folder(config), "out": results_folder(config)}

    def job(stage: str, first: Exhibit, **shown: object) -> Job:
        reader = STUDIES[first.study].reader
        settings = {"reader": reader, **shown, **folders}
        return Job(
            f"{_REPORT}.{stage}:{stage}", settings, loads=(_module(reader), first.module), memory_mb=4000, cpu_minutes=5
        )

    tables = {
        rule: {"": job("write_tables", family[0], exhibits=family)} for rule, family in table_families(config).items()
    }
    figures = [exhibit for exhibit in all_exhibits(config) if exhibit.kind == "figure"]
    return tables | {
        "draw_figure": {f"{each.study}/{each.name}": job("draw_figure", each, exhibit=each) for each in figures}
    }


def _report_jobs(config: Config) -> Plan:
    folder = results_folder(config)
    receipts = {"receipts": folder / "work" / "receipts"}
    origin = {"name": config.name, "preset": config.extends}
    return {
        "save_settings": {
            name: Job(f"{_REPORT}.results:save_settings", {**origin, "settings": getattr(config, name)})
            for name in STUDIES
        },
        "tally_compute": {"": Job("refgames.temporal.compute:tally_compute", receipts)},
        "judge_claims": {
            name: Job(
                f"{_REPORT}.ledger:judge_claims",
                {"reader": study.reader, "claims": study.claims, "folder": folder / name},
                loads=(_module(study.reader), _module(study.claims)),
                memory_mb=4000,
            )
            for name, study in STUDIES.items()
        },
        "write_ledger": {"": Job(f"{_REPORT}.ledger:write_ledger")},
        "write_provenance": {
            "": Job(f"{_REPORT}.provenance:write_provenance", {"config": config, "folder": folder, **receipts})
        },
        "write_page": {"": Job(f"{_REPORT}.page:write_page", {"exhibits": all_exhibits(config)})},
    }
