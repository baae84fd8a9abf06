from snakemake.utils import min_version

min_version("9.20")  # earlier versions misread `runtime`


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/files.smk"
include: "workflow/rules/stage.smk"
include: "workflow/rules/hooks.smk"


for study in STUDIES:

    include: f"workflow/rules/{study}.smk"


include: "workflow/rules/report.smk"


# The configuration's studies, every table and figure, the ledger and the page.
rule all:
    default_target: True
    input:
        summary_files(),
        exhibit_files(CONFIG.studies),


# All that needs the network.
rule download:
    input:
        DOWNLOADS,


# Each study is a target of its own.
for study in STUDIES:

    rule:
        name:
            study
        input:
            summary_files(),
            exhibit_files([study]),


rule tables:
    input:
        exhibit_files(CONFIG.studies, "table"),


rule figures:
    input:
        exhibit_files(CONFIG.studies, "figure"),
