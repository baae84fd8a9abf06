# The recall study: training, evaluation, measures, aggregates.


wildcard_constraints:
    run="[^/]+",


# Train one pair.
use rule stage as train_recall with:
    input:
        reads("train_recall"),
    output:
        weights=f"{WORK}/recall/{{run}}/weights.safetensors",
        curves=f"{WORK}/recall/{{run}}/curves.parquet",
    log:
        f"{LOGS}/train_recall/{{run}}.log",


# Play every pair of one point of a sweep, also under the controls, and record every round.
use rule stage as evaluate_recall with:
    input:
        reads("evaluate_recall", weights=rules.train_recall.output.weights),
    output:
        records=f"{WORK}/recall/records{{at}}.parquet",
    log:
        f"{LOGS}/evaluate_recall{{at}}.log",


# Find the words in those records, and score each run.
use rule stage as measure_recall with:
    input:
        reads("measure_recall", records=rules.evaluate_recall.output.records, curves=rules.train_recall.output.curves),
    output:
        folder=directory(f"{WORK}/points/recall{{at}}"),
    log:
        f"{LOGS}/measure_recall{{at}}.log",


# Join the points.
use rule stage as join_recall with:
    input:
        reads("join_recall", points=rules.measure_recall.output.folder),
    output:
        tables=study_files("recall"),
    log:
        f"{LOGS}/join_recall.log",
