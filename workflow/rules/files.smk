# The files of a results folder, as rules and targets name them.


def study_files(study, *suffixes):
    """Its aggregates, but for its saved settings."""
    files = STUDIES[study].aggregates(CONFIG.sweeps[study])
    return [f"{RESULTS}/{study}/{file}" for file in files if file.endswith(suffixes or "")]


def aggregate_files(study):
    return [*map(str, aggregates(CONFIG, study))]


def exhibit_files(studies, kind=None):
    chosen = [each for each in EXHIBITS if each.study in studies and kind in (None, each.kind)]
    return [f"{RESULTS}/{path}" for exhibit in chosen for path in exhibit.paths]


def summary_files():
    return [f"{RESULTS}/{name}" for name in SUMMARY]


def figure_of(wildcards):
    return job_of("draw_figure", wildcards).settings["exhibit"]


def figure_sources(wildcards):
    pictures = [f"{RESULTS}/{wildcards.study}/pictures"] if figure_of(wildcards).needs_pictures else []
    return [*aggregate_files(wildcards.study), *pictures]


def report_table(table, path):
    """Of a table's formats, `snakemake --report` shows the CSV."""
    if not path.endswith(".csv"):
        return f"{RESULTS}/{path}"
    labels = {"name": table.title, "caption": table.caption}
    return report(f"{RESULTS}/{path}", category=table.study, subcategory="tables", labels=labels)
