# How a job is run. Every other rule takes all but its files from `stage`.


# Set here, since `--resources` on the command line, or a site's own profile, would drop it from ours.
workflow.register_resource("turn", 1)


# Caps on these hold for each submission, and not for all that are in the queue together.
resource_scopes:
    turn="local",
    runtime="local",


rule stage:
    log:
        f"{LOGS}/stage.log",
    conda:
        environment()
    threads: lambda wildcards, rulename: job_of(rulename, wildcards).threads
    resources:
        mem_mb=memory,
        runtime=minutes,
        turn=turn,
    params:
        command=command,
    shell:
        "{params.command:q} {log:q}"


use rule stage as try_plug_ins with:
    input:
        reads("try_plug_ins"),
    output:
        passed=TRIED,
    log:
        f"{LOGS}/try_plug_ins.log",
    retries: 0
    localrule: not any(job.reads for job in PLAN.get("try_plug_ins", {}).values())  # a model is too large for that
