# The plan of jobs, and a rule for each of its steps.

import atexit
import gc
import math
import os
import re
import runpy
import shutil
import sys
import traceback
import uuid
from collections import defaultdict
from functools import cache, lru_cache
from heapq import nlargest
from pathlib import Path

import snakemake.rules
from snakemake.resources import Resources

# Planning makes little garbage, and the collector would search the imports and the parsed source again and again.
gc.freeze()
gc.set_threshold(100_000)
LAUNCHER = Path(workflow.basedir, "workflow", "launch.py")
runpy.run_path(str(LAUNCHER))["import_package"]()

from refgames.commands.configuration import load_config
from refgames.commands.plan import Plan, check_owner
from refgames.commands.supplement import with_packages
from refgames.jobs.freshness import Freshness, ignore_dates
from refgames.jobs.runner import order_file, write_order
from refgames.jobs.slurm import jobs_in_a_submission, watch_slurm_jobs
from refgames.runtime.device import card_is_present
from refgames.runtime.errors import UserError, one_line
from refgames.runtime.seeds import FIXED_HASHES
from refgames.storage.files import scratch_beside
from refgames.study.exhibits import FORMATS, SUMMARY


def or_stop(function, *arguments):
    """Any error in planning ends the run, and a user's mistake does so with one line.

    Snakemake would wrap an exception in a trace. If the job's outputs exist, it would drop the job and use them.
    """
    try:
        return function(*arguments)
    except (UserError, OSError) as error:
        print(one_line(error), file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()
    if STARTED:
        workflow.persistence.unlock()
    os._exit(2)


@cache
def planned(*studies):
    """The jobs by their steps and keys, for a page that shows these studies."""
    steps = defaultdict(dict)
    for job in or_stop(PLAN.jobs, studies):
        steps[job.step][job.key] = job
    return steps


STARTED = []  # not empty once this run holds the lock
CONFIG = or_stop(load_config, workflow.config_settings.configfiles, workflow.config_settings.config)
or_stop(check_owner, CONFIG)
PLAN = or_stop(Plan, CONFIG)
STEPS = planned(*CONFIG.chosen)
EXHIBITS = {f"{CONFIG.results}/{exhibit.paths[0]}": exhibit for exhibit in PLAN.exhibits(CONFIG.known)}
FRESHNESS = Freshness(CONFIG.results, CONFIG.keep_weights)
EXPLAINED = set()
REQUESTS = workflow.resource_settings._parsed_overwrite_resources  # which each rule takes as it is defined
SUBMITTED_TOGETHER = {step: jobs_in_a_submission([*jobs.values()]) for step, jobs in STEPS.items()}
GPU_KEYS = ("gpu", "gres", "gpu_model")
EARLY = scratch_beside(CONFIG.results / "work" / "early")
os.environ.update(FIXED_HASHES)
# A compute node reads the rules anew, but takes its orders from the run that submitted it.
ORDERS = workflow.remote_exec and os.environ.get("REFGAMES_ORDERS")
if not ORDERS:
    ORDERS = f".snakemake/orders/{uuid.uuid4().hex}"
    os.environ.update(REFGAMES_ORDERS=ORDERS)
    atexit.register(shutil.rmtree, ORDERS, ignore_errors=True)
ORDERS = Path(ORDERS)
ignore_dates()
# It inspects our few functions anew for every job, which is an eighth of a dry run.
snakemake.rules.get_function_params = lru_cache(1000)(snakemake.rules.get_function_params)
watch_slurm_jobs()
# Set here, since `--resources` on the command line, or a site's own profile, would drop it from ours.
workflow.register_resource("turn", 1)


# Caps on these hold for each submission, and not for all that are in the queue together.
resource_scopes:
    turn="local",
    runtime="local",


@cache
def wanted():
    """The studies that the page must show. Snakemake tells the targets only after it has read the rules."""
    paths = [*map(Path, workflow.dag_settings.targets)]
    targets = {path.name for path in paths}
    named = targets & CONFIG.known.keys()
    if not named or targets & {"all", *SUMMARY}:
        named |= set(CONFIG.chosen)
    # A study's new results take the page away, so the page must come after any that are asked for.
    named |= {study for study in CONFIG.known for path in paths if path.is_relative_to(CONFIG.results / study)}
    return [study for study in CONFIG.known if study in named]


def job_of(step, wildcards):
    jobs, key = planned(*wanted())[step], wildcards.get("key", "")
    if key not in jobs:
        raise UserError(f"{step} has no job {key} in this configuration")
    return jobs[key]


def is_current(job):
    """By its own receipt. If not, Snakemake is made to run it, and the first such job of each step says why."""
    if receipt := FRESHNESS.receipt(job):
        reason = next(FRESHNESS.faults(receipt, job), None)
    elif any(path.exists() for path in job.outputs):
        reason = "it has left no receipt"
    else:
        return False
    if reason:
        workflow.dag.forcefiles.update(map(str, job.outputs))
        if job.step not in EXPLAINED:
            EXPLAINED.add(job.step)
            logger.warning(f"{job.step} is out of date: {reason}")
    return not reason


def inputs(step, wildcards):
    """Other jobs' outputs. A user's own files are for the receipts to watch, and Snakemake never hears of them."""
    job = job_of(step, wildcards)
    job.inputs  # which refuses a missing or faulty one before any output is deleted
    must_run = not (job.is_download or workflow.remote_exec or is_current(job))
    # Configurations share the cache, so fetching a download again must not by itself rerun what reads it.
    return [
        ancient(str(path)) if output.job.is_download else str(path)
        for output in (*job.made_inputs, *(job.waits if must_run else ()))
        for path in output.paths
    ]


def as_exhibit(path):
    def exhibit(wildcards):
        return EXHIBITS[path.replace("{key}", wildcards.get("key", ""))]

    return report(
        path,
        category=lambda wildcards: exhibit(wildcards).study,
        subcategory=lambda wildcards: f"{exhibit(wildcards).kind}s",
        labels=lambda wildcards: {"name": exhibit(wildcards).title, "caption": exhibit(wildcards).explanation},
    )


def outputs(job):
    """The patterns of its step, with what `snakemake --report` shows: each figure, each table's CSV, and the ledger."""
    for name, patterns in job.writes.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            path = str(job.folder / pattern)
            if path.replace("{key}", job.key) in EXHIBITS:
                yield as_exhibit(path)
            elif name == "ledger":
                yield report(path, caption="../report/ledger.rst", category="claims", labels={"name": "Ledger"})
            else:
                yield directory(path) if job[name].is_folder else path


def exhibit_files(studies, *kinds):
    exhibits = PLAN.exhibits(studies)
    return [f"{CONFIG.results}/{path}" for exhibit in exhibits if exhibit.kind in kinds for path in exhibit.paths]


def keys_of(jobs):
    """A pattern for them. Snakemake tries it on every file, so a long list would take the square of its length."""
    if len(jobs) <= 500:
        return f"(?:{'|'.join(map(re.escape, jobs))})"
    return f"[{re.escape(''.join(sorted(set(''.join(jobs)))))}]*"


def log_of(job):
    folder = job.folder / "logs" / ("" if job.is_download else job.step)
    key = "{key}" * job.has_key
    return str(folder / f"{key}.log") if job.name.replace("{at}", "") else f"{folder}{key}.log"


@cache
def order_of(job):
    if not (workflow.output_settings.dryrun or order_file(ORDERS, job).exists()):
        options = CONFIG.model_dump(include={"device", "checkpoint_seconds", "keep_weights"})
        write_order(ORDERS, job, CONFIG.results, **options)
    return str(order_file(ORDERS, job))


def command(job):
    # Under `--sdm conda` the activated environment's; otherwise the one that runs Snakemake, whatever is on the PATH.
    in_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
    return ["python" if in_conda else sys.executable, str(LAUNCHER), order_of(job)]


def sharing(job):
    """The scratch folder, and the orders of the jobs that this one may run too. See `refgames.jobs.sharing`."""
    # On a node, those are of the same submission. Other systems' libraries do not survive a fork.
    if not (job.is_brief and (STARTED or workflow.remote_exec) and workflow.local_exec and sys.platform == "linux"):
        return []
    ready = [job_of(other.name, other.wildcards) for other in [*workflow.dag.ready_jobs] if other.name in STEPS]
    return [str(EARLY), *map(order_of, nlargest(100, filter(job.can_host, ready), lambda other: other.seconds))]


def asks_for_gpu(step):
    return any(key in REQUESTS.get(step, {}) for key in GPU_KEYS)


def request_gpus():
    """Each step that can use a GPU gets what the profile gives `gpu_jobs`, unless it has a request of its own."""
    # A profile may list rules instead. Then the first that asks for a GPU shows how this site words that.
    model = "gpu_jobs" if "gpu_jobs" in REQUESTS else next(filter(asks_for_gpu, REQUESTS), None)
    for step, jobs in STEPS.items() if model and CONFIG.device != "cpu" else ():
        if not asks_for_gpu(step) and next(iter(jobs.values())).can_use_gpu:
            sized = () if model == "gpu_jobs" else ("mem", "disk", "runtime")
            wording = {key: value for key, value in REQUESTS[model].items() if not key.startswith(sized)}
            REQUESTS[step] = Resources({**wording, **REQUESTS.get(step, {})})


def environment():
    """The choice is kept in the process's environment, so that a job on a compute node finds what the login node chose."""
    name = "cuda" if card_is_present() or any(map(asks_for_gpu, STEPS)) else "cpu"
    lock = Path(workflow.basedir, "envs", f"{os.environ.setdefault('REFGAMES_ENVIRONMENT', name)}.yaml")
    return str(with_packages(lock, CONFIG.packages))


def memory(wildcards, attempt, rulename):
    return math.ceil(job_of(rulename, wildcards).memory_mb * 1.5 ** (attempt - 1))


def minutes(wildcards, attempt, rulename):
    job = job_of(rulename, wildcards)
    speedup = job.gpu_speedup if asks_for_gpu(rulename) else math.sqrt(job.threads)
    group = group_of(rulename)  # first, since it may add the group's size
    sharing = min(workflow.group_settings.group_components.get(group, 1), len(STEPS[rulename]))
    # Four times what is expected, since a node may be slow or busy.
    wanted = math.ceil((8 / sharing + 4 * job.seconds / 60 / speedup) * 2 ** (attempt - 1))
    # Snakemake caps each job's time, but not a group's sum.
    cap = workflow.resource_settings.resources.get("runtime")
    cap = getattr(cap, "value", cap)
    return min(wanted, max(1, cap // sharing)) if cap else wanted


def group_of(step):
    """On a cluster short jobs share submissions, unless the profile groups their rule in its own way.

    Snakemake replaces its settings of groups after it has read this file, so ours are added only now.
    """
    settings = workflow.group_settings
    submits = not (workflow.local_exec or workflow.remote_exec)  # a node would run a group's jobs side by side
    if step in settings.overwrite_groups or not submits or SUBMITTED_TOGETHER[step] == 1:
        return settings.overwrite_groups.get(step)
    if step not in settings.group_components:
        settings.group_components = {**settings.group_components, step: SUBMITTED_TOGETHER[step]}
    return step


request_gpus()
ENVIRONMENT = environment()
for step, jobs in STEPS.items():
    first = next(iter(jobs.values()))

    rule:
        name:
            step
        input:
            lambda wildcards, step=step: or_stop(inputs, step, wildcards),
        output:
            *outputs(first),
        log:
            log_of(first),
        wildcard_constraints:
            key=keys_of(jobs),
        priority: int(bool(first.training) or not first.is_brief)  # so that brief jobs gather
        retries: 0 if step == "try_plug_ins" else None
        group:
            (lambda wildcards, step=step: group_of(step)) if SUBMITTED_TOGETHER[step] > 1 else None
        localrule: first.is_local
        conda:
            ENVIRONMENT
        threads: lambda wildcards, rulename: job_of(rulename, wildcards).threads
        resources:
            mem_mb=memory,
            runtime=minutes,
            # The Slurm plugin runs a group's jobs one by one, but Snakemake adds their times only if this parts them.
            turn=lambda wildcards, rulename: 1 if group_of(rulename) else None,
        params:
            command=lambda wildcards, step=step: command(job_of(step, wildcards)),
            sharing=lambda wildcards, step=step: sharing(job_of(step, wildcards)),
        shell:
            "{params.command:q} {log:q} {params.sharing:q}"
