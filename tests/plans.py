"""Plans and results without Snakemake."""

import importlib
import uuid
from pathlib import Path

from refgames.commands.configuration import config_model
from refgames.commands.plan import Plan
from refgames.config.changes import changes
from refgames.config.plugins import is_plug_in
from refgames.config.values import plain
from refgames.jobs import fingerprint, modules, reach, statements
from refgames.jobs.job import with_earlier
from refgames.jobs.receipts import receipt_file
from refgames.report.agreement import compare_runs
from refgames.report.ledger import decide
from refgames.report.results import Results
from refgames.report.saving import save_settings
from refgames.storage.files import write_json
from refgames.study import loading

STUDY = """from refgames import Section, Study, claim, difference, figure, mean, share, step, table
{}
study = Study("mine", Settings, question="Why?")
"""


# Our studies are planned beside a user's, and their full grids would take most of a test's time.
SMALL_STUDIES = {
    "temporal": {"architectures": "base", "repeat_chances": 0.5},
    "pragmatic": {"seeds": 0, "decoders": [{"decoder": "beam", "samples": 2}], "images": {"shards": 1}},
    "recall": {"memories": "none", "lures": 0, "seeds": 0},
}


def config_of(**given):
    if given.get("studies") and all(map(is_plug_in, given["studies"])):
        given = SMALL_STUDIES | given
    return config_model(tuple(given.get("studies", ()))).model_validate(given)


def jobs_of(config):
    """By their step and their key."""
    found = {}
    for job in Plan(config).jobs(config.chosen):
        found.setdefault(job.step, {})[job.key] = job
    return found


def plan_of(**given):
    return jobs_of(config_of(**given))


def _as_run(job):
    inputs = [path for each in job.made_inputs if not each.job.is_download for path in each.paths]
    return {"call": job.call, "inputs": inputs, "outputs": job.outputs}


def receipts(jobs):
    """As if these had run. Outside the clone they are written too, since a job's key follows its receipt."""
    found = {(step, key): plain(_as_run(job)) for step in jobs for key, job in jobs[step].items()}
    for (step, key), receipt in () if Path("Snakefile").exists() else found.items():
        write_json(receipt_file(jobs[step][key].folder, step, key), receipt)
    return found


def stale(kept, jobs, *steps):
    """For each of these steps, how many jobs have no receipt with today's settings, code and choice of inputs."""
    return [sum(any(changes(kept.get((step, key)), _as_run(job))) for key, job in jobs[step].items()) for step in steps]


def save(study, folder, settings, axes={}):  # noqa: B006
    save_settings("made-up", "paper", study, settings, axes, folder / loading.SAVED_SETTINGS)


def results_of(study, folder):
    return Results.of(loading.load_study(study), folder)


def agreement(first, second):
    """Of the one table that a study compares."""
    return compare_runs(*first.compared.values(), *second.compared.values())


def claims_of(study):
    return {claim.options["id"]: claim for claim in loading.load_study(study).all("claim")}


def row_of(results, claim_id):
    return decide(claims_of(results.study.reference)[claim_id], results)


def forget_code():
    importlib.invalidate_caches()
    modules.SOURCES.clear()
    for cached in (
        modules.find_module,
        statements.statements,
        statements.binders,
        reach.reach,
        fingerprint.hashed,
        fingerprint.package_files,
        fingerprint._method,
        fingerprint.source_checksum,
        fingerprint._installed_files,
        fingerprint._files_of,
        loading.load_study,
        config_model,
    ):
        cached.cache_clear()


def own_study(source, **settings):
    """Writes a study named `mine` into the working folder, as a new module, and returns its configuration."""
    Path(f"{(module := f'mine_{uuid.uuid4().hex}')}.py").write_text(STUDY.format(source))
    forget_code()
    return config_of(studies=[f"{module}:study"], mine=settings)


def run_without_snakemake(config, *studies):
    """Every job up to the tables, figures and claims, in this process."""
    plan = Plan(config)
    for job in with_earlier([*plan.prechecks, *(job for study in studies for job in plan.jobs_of(study))]):
        if job.step != "tally_compute":
            job.run()
