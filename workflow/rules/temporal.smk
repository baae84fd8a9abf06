# The temporal study: training, evaluation, measures, aggregates.


wildcard_constraints:
    pack="[^/]+",


# Train a pack of runs.
use rule stage as train_pack with:
    input:
        reads("train_pack"),
    output:
        weights=f"{WORK}/packs/{{pack}}/weights.safetensors",
        curves=f"{WORK}/packs/{{pack}}/curves.parquet",
    log:
        f"{LOGS}/train_pack/{{pack}}.log",


# Play a pack in every environment, and record every round.
use rule stage as evaluate_pack with:
    input:
        reads("evaluate_pack", weights=rules.train_pack.output.weights),
    output:
        records=f"{WORK}/packs/{{pack}}/records.parquet",
    log:
        f"{LOGS}/evaluate_pack/{{pack}}.log",


# Compute a pack's metrics and controls from its records.
use rule stage as measure_pack with:
    input:
        reads("measure_pack", records=rules.evaluate_pack.output.records),
    output:
        measures=directory(f"{WORK}/packs/{{pack}}/measures"),
    log:
        f"{LOGS}/measure_pack/{{pack}}.log",


# Join the packs of one point of a sweep into tidy tables.
use rule stage as aggregate_runs with:
    input:
        reads(
            "aggregate_runs",
            measures=rules.measure_pack.output.measures,
            curves=rules.train_pack.output.curves,
            snapshots=rules.measure_pack.output.measures,
        ),
    output:
        folder=directory(f"{WORK}/points/temporal{{at}}"),
    log:
        f"{LOGS}/aggregate_runs{{at}}.log",


# Join the points.
use rule stage as join_runs with:
    input:
        reads("join_runs", points=rules.aggregate_runs.output.folder),
    output:
        tables=study_files("temporal", ".csv", ".parquet"),
    log:
        f"{LOGS}/join_runs.log",


# Add up what the study ran on.
use rule stage as tally_compute with:
    input:
        reads("tally_compute", runs=f"{RESULTS}/temporal/runs.csv"),
    output:
        compute=f"{RESULTS}/temporal/aggregates/compute.json",
    log:
        f"{LOGS}/tally_compute.log",
    localrule: True
