# What happens around the jobs: before the first, on the console, and after the last.

from refgames.commands.plan import claim_folder
from refgames.commands.supplement import write_source
from refgames.commands.weights import UnshelvedWeights
from refgames.jobs.console import Console
from refgames.jobs.job import readings
from refgames.jobs.presence import announce_run, live_runs, remove_scratch_files
from refgames.jobs.shelf import Shelf


def refuse_to_unlock(others):
    if others and "--unlock" in sys.argv:
        raise UserError(f"the run of {' and '.join(others)} is still alive, and needs its lock: wait, or stop it first")


def is_forced_by_the_user(job):
    """Snakemake also calls a job forced when an earlier run was killed before it could tick the job off."""
    asked = workflow.dag_settings
    named = {job.rule.name, *job.output} & set(map(str, asked.forcerun))
    return asked.forceall or named or (asked.forcetargets and job in workflow.dag.targetjobs)


def guard_weights():
    """No job may overwrite weights that are not on the shelf, and one that is forced must not take its own from there."""
    unshelved, forced = UnshelvedWeights(CONFIG), list(filter(is_forced_by_the_user, workflow.dag.needrun_jobs()))
    for step, jobs in STEPS.items():
        if any(job.training for job in jobs.values()):
            unshelved.shelve_all(step, [*jobs.values()])
            anew = [job_of(step, job.wildcards) for job in forced if job.rule.name == step]
            Shelf(CONFIG.results, step).retire(anew, CONFIG.keep_weights)


def start():
    STARTED.append(True)
    claim_folder(CONFIG)
    remove_scratch_files(CONFIG.results)
    guard_weights()
    if not workflow.local_exec:  # or a node would write them, from files that may have been edited by then
        for job in workflow.dag.needrun_jobs():
            if job.rule.name in STEPS:
                order_of(job_of(job.rule.name, job.wildcards))
    for reading in readings(job for study in wanted() for job in PLAN.jobs_of(study)):
        logger.warning(reading)
    for study in wanted():
        for warning in PLAN.studies[study].warnings:
            logger.warning(warning)


def tidy_after_a_killed_run():
    if not OTHER_RUNS:
        remove_scratch_files(CONFIG.results)


OTHER_RUNS = live_runs()
or_stop(refuse_to_unlock, OTHER_RUNS)
CONSOLE = Console(logger, OTHER_RUNS, CONFIG.results / "index.html")
if not (workflow.remote_exec or workflow.output_settings.dryrun):
    announce_run(CONFIG.name)
    if not (workflow.output_settings.verbose or workflow.output_settings.printshellcmds):
        CONSOLE.show_progress(if_idle=tidy_after_a_killed_run)


onstart:
    or_stop(start)


onsuccess:
    remove_scratch_files(CONFIG.results)  # of jobs that were killed and tried again
    if any(job.rule.name == "write_report" for job in workflow.dag.jobs):  # so all results are of this code
        or_stop(write_source, CONFIG, [job for study in wanted() for job in PLAN.jobs_of(study)])
    CONSOLE.say_where_to_look()
