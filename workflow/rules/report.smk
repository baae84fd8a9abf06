# Tables, figures, the ledger and the page, all drawn from aggregates alone.


wildcard_constraints:
    figure=r"\w+",


# Keep a study's settings with its aggregates. It comes after them, so that it never describes older ones.
use rule stage as save_settings with:
    input:
        reads("save_settings", after=lambda wildcards: study_files(wildcards.study)),
    output:
        file=f"{RESULTS}/{{study}}/aggregates/settings.json",
    log:
        f"{LOGS}/save_settings/{{study}}.log",
    localrule: True


# A job for each family of tables. `use rule` cannot take a computed name, so this one repeats `stage`.
for family, members in table_families(EXHIBITS).items():

    rule:
        name:
            family
        input:
            reads(family, after=aggregate_files(members[0].study)),
        output:
            [report_table(table, path) for table in members for path in table.paths],
            for_page=f"{WORK}/page/{family}.json",
        log:
            f"{LOGS}/{family}.log",
        conda:
            environment()
        resources:
            mem_mb=memory,
            runtime=minutes,
            turn=turn,
        params:
            command=command,
        shell:
            "{params.command:q} {log:q}"


# Draw one figure.
use rule stage as draw_figure with:
    input:
        reads("draw_figure", after=figure_sources),
    output:
        report(
            f"{RESULTS}/{{study}}/figures/{{figure}}.png",
            caption="../report/figure.rst",
            category="{study}",
            subcategory="figures",
            labels=lambda wildcards: {"name": figure_of(wildcards).title},
        ),
        f"{RESULTS}/{{study}}/figures/{{figure}}.pdf",
    log:
        f"{LOGS}/draw_figure/{{study}}-{{figure}}.log",
    params:
        caption=lambda wildcards: figure_of(wildcards).caption,


# Apply the decision rules to a study.
use rule stage as judge_claims with:
    input:
        reads("judge_claims", after=lambda wildcards: aggregate_files(wildcards.study)),
    output:
        verdicts=f"{RESULTS}/{{study}}/claims.json",
    log:
        f"{LOGS}/judge_claims/{{study}}.log",


# Join the studies' verdicts.
use rule stage as write_ledger with:
    input:
        reads("write_ledger", after=lambda _: expand(rules.judge_claims.output.verdicts, study=wanted())),
    output:
        ledger=report(
            f"{RESULTS}/claims.csv", caption="../report/ledger.rst", category="claims", labels={"name": "Ledger"}
        ),
        numbers=f"{RESULTS}/numbers.tex",
    log:
        f"{LOGS}/write_ledger.log",
    localrule: True


# Record what produced the results.
use rule stage as write_provenance with:
    input:
        reads(
            "write_provenance",
            after=lambda _: [*exhibit_files(wanted(), "table"), rules.write_ledger.output.ledger],
        ),
    output:
        provenance=f"{RESULTS}/provenance.json",
    log:
        f"{LOGS}/write_provenance.log",
    localrule: True


# Write the page that a reviewer opens.
use rule stage as write_page with:
    input:
        reads(
            "write_page",
            after=lambda _: [
                f"{WORK}/page/{family}.json" for family in table_families(all_exhibits(CONFIG, wanted()))
            ],
            provenance=rules.write_provenance.output.provenance,
        ),
    output:
        page=f"{RESULTS}/index.html",
    log:
        f"{LOGS}/write_page.log",
    localrule: True


# Write the same page as one file, with its pictures and downloads inside.
use rule stage as write_report with:
    input:
        reads(
            "write_report",
            after=lambda _: [rules.write_page.output.page, *exhibit_files(wanted(), "figure")],
            provenance=rules.write_provenance.output.provenance,
        ),
    output:
        page=f"{RESULTS}/report.html",
    log:
        f"{LOGS}/write_report.log",
    localrule: True
