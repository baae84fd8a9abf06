from snakemake.utils import min_version

min_version("9.20")  # earlier versions misread `runtime`


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/temporal.smk"
include: "workflow/rules/pragmatic.smk"
include: "workflow/rules/report.smk"


# Both studies, every table and figure, the ledger and the page.
rule all:
    default_target: True
    input:
        rules.write_page.output,
        rules.write_ledger.output,
        exhibit_files(),


# All that needs the network.
rule download:
    input:
        downloads(),


rule temporal:
    input:
        exhibit_files(study="temporal"),
        f"{RESULTS}/temporal/claims.json",


rule pragmatic:
    input:
        exhibit_files(study="pragmatic"),
        f"{RESULTS}/pragmatic/claims.json",


rule tables:
    input:
        exhibit_files(kind="table"),


rule figures:
    input:
        exhibit_files(kind="figure"),
