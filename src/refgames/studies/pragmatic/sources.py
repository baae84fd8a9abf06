"""What the study takes from outside, as the workflow plans it: a corpus, pretrained models, and trained agents."""

from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from refgames import Input, Setup, UserError, seed_from
from refgames.captioning.corpus.layouts import corpus_folder
from refgames.captioning.corpus.reading import Listing, Wanted, listing
from refgames.captioning.models import REVISIONS, cache_name, check_kind, is_on_hub, model_folder, require_weights
from refgames.captioning.settings import require_split
from refgames.captioning.sources import pretrained
from refgames.config.sweeps import Sweep
from refgames.config.values import once_for_each
from refgames.runtime.errors import BadSetting
from refgames.storage.digests import SOURCE_FILE, digest_of
from refgames.storage.files import read_json
from refgames.study.jobs import StudyJobs
from refgames.study.loading import SAVED_SETTINGS, load_study

from .settings import Pragmatic


def wanted_of_corpus(settings: Pragmatic) -> Wanted:
    """Agents from elsewhere need no training images, so they play on all of a corpus that has no split."""
    corpus, is_lent = settings.corpus, bool(settings.agents_from)
    has_ours = bool(settings.seated("lstm"))
    return Wanted(1 if is_lent else corpus.dev_share, corpus.split_seed, is_lent, captions=has_ours, trains=has_ours)


@once_for_each
def corpus_listing(settings: Pragmatic) -> Listing:
    """Lists a user's corpus. One that is faulty or too small is refused now, and not after hours."""
    try:
        found = listing(Path(str(settings.corpus.path)), settings.corpus.reading, wanted_of_corpus(settings))
        pool = settings.hard_pool if "hard" in settings.difficulties else None
        require_split(found.dev_images, settings.distractors, pool)
    except BadSetting as error:
        raise UserError(f"pragmatic.{error}") from None
    if not found.has_captions and needs_similarity(settings, "text") and not needs_similarity(settings, "visual"):
        raise UserError("pragmatic.similarity: the corpus has no captions to compare: use visual")
    return found


def corpus_source(settings: Pragmatic, setup: Setup) -> Input:
    return settings.corpus.folder(setup, partial(corpus_listing, settings))


def images_root(settings: Pragmatic, setup: Setup) -> Input:
    """The folder of the images. Unless they are drawn, what they hold reaches a job through the index of the corpus."""
    source = corpus_source(settings, setup)
    return Input(value=corpus_folder(source.value)) if source.value else source


def most_images(settings: Pragmatic) -> int:
    """A user's corpus need not be on disk while planning, so it is taken to be as large as COCO."""
    corpus = settings.corpus
    return corpus.train_scenes + corpus.dev_scenes if corpus.synthetic else 125_000


def likely_images(settings: Pragmatic) -> float:
    """About how many images the corpus has, for estimates of time."""
    with suppress(UserError, OSError):
        if settings.corpus.path:
            return corpus_listing(settings).images
    return most_images(settings)


def needs_similarity(settings: Pragmatic, view: str) -> bool:
    return settings.difficulties != ["easy"] and settings.similarity in (view, "both")


def encoders(settings: Pragmatic) -> dict[str, str]:
    """The ResNets that are needed, each with a setting that names it."""
    roles = settings.seated("lstm") + ["speaker"] * needs_similarity(settings, "visual")
    return {
        settings.encoder_of(role): "images.judge_encoder" if role == "judge" else "images.encoder" for role in roles
    }


def _models(settings: Pragmatic) -> list[str]:
    used = [*encoders(settings), settings.fluency.model]
    used += [settings.text.tokenizer] if settings.seated("lstm") else []
    used += [settings.caption_encoder] if needs_similarity(settings, "text") else []
    return used + [settings.seat(role).model for role in settings.seated("pretrained")]


@cache
def folder_name(model: str) -> str:
    """The folder of the files made with a model. A user's model goes by what it holds, so that it may move."""
    return cache_name(model) if is_on_hub(model) else f"folder-{seed_from(digest_of(Path(model)) or model) % 16**8:08x}"


def checked_model(key: str, model: str, use: str, setup: Setup) -> Input:
    """The model that the setting `key` names. A dry run refuses an unfit one, if it has been fetched.

    `use` is one that `check_kind` knows, or "text" for a model that only needs to have weights.
    """

    def refuse_unfit() -> None:
        try:
            if use == "text":
                require_weights(folder)
            elif folder.exists():
                check_kind(folder, use)
        except UserError as error:
            raise UserError(f"pragmatic.{key}: {error}") from None

    folder = model_folder(model, setup.cache)
    return pretrained(model, setup)._replace(check=refuse_unfit)


def model_gb(model: str, setup: Setup) -> float:
    """The size of its files. One that is not yet fetched is taken to be like the presets' own."""
    return sum(file.stat().st_size for file in model_folder(model, setup.cache).glob("*.safetensors")) / 1e9 or 0.8


def warnings(sweep: Sweep[Pragmatic], setup: Setup) -> list[str]:
    speakers, found = [point.settings.speaker for point in sweep.points], []
    if any(speaker.prompt for speaker in speakers) and all(speaker.kind != "pretrained" for speaker in speakers):
        found.append("pragmatic.speaker.prompt has no effect, since speaker.model names no pretrained model")
    # A cached model is never replaced unasked, since that would outdate all results that share the cache.
    for model in dict.fromkeys(model for point in sweep.points for model in _models(point.settings)):
        source = model_folder(model, setup.cache) / SOURCE_FILE
        if model in REVISIONS and source.is_file() and (held := read_json(source)["revision"]) != REVISIONS[model]:
            found.append(
                f"{source.parent} holds revision {held[:7]}, which is used in place of the pinned "
                f"{REVISIONS[model][:7]}: for that one, delete the folder"
            )
    return found


def lent(settings: Pragmatic, setup: Setup, step: str, file: str, **wanted: Any) -> Input | None:
    """A file of the results that `agents_from` names, if it names any."""

    def find() -> Path:
        jobs, point = _lender(settings, setup)
        job = next(job for run, at, job in jobs.runs(step) if at is point and wanted.items() <= run.items())
        return job[file].paths[0]

    folder = settings.agents_from
    return Input(find, compared={"folder": folder, **_agent_settings(settings)}, path=folder) if folder else None


@once_for_each
def _lender(settings: Pragmatic, setup: Setup) -> tuple[StudyJobs, Any]:
    """Its jobs, and the point of its sweep. The settings must describe its agents, since the results will say so."""
    folder, study = Path(str(settings.agents_from)), load_study("pragmatic")
    if folder.resolve() == setup.results.resolve():
        raise UserError(f"pragmatic.agents_from: {folder} is this configuration's own folder: set another name")
    if not (folder / study.name / SAVED_SETTINGS).is_file() or not (folder / "work" / "agents").is_dir():
        raise UserError(f"pragmatic.agents_from: {folder} holds no trained agents: run its pragmatic study first")
    jobs = StudyJobs.of_results(study, folder)
    points = [jobs.sweep.main, *jobs.sweep.points]
    for role in settings.seated("lstm"):
        if not (points := [point for point in points if role in point.settings.seated("lstm")]):
            raise UserError(f"pragmatic.{role}.model: {folder} trained no {role}: seat another model")
    for key, value in _agent_settings(settings).items():
        expected = _agent_settings(points[0].settings)[key]
        if not (points := [point for point in points if _agent_settings(point.settings)[key] == value]):
            raise UserError(f"pragmatic.{key}: the agents of {folder} were trained with {expected}: set the same")
    if not set(settings.seeds) <= set(seeds := points[0].settings.seeds):
        raise UserError(f"pragmatic.seeds: {folder} has agents for the seeds {seeds} alone: use those")
    return jobs, points[0]


def _agent_settings(settings: Pragmatic) -> dict[str, object]:
    shared = ("images.encoder", "images.judge_encoder", "images.size", "images.crop_pct", "text")
    trained = {role: settings.training(role) for role in ("speaker", "listener")}
    return {key: attrgetter(key)(settings) for key in shared} | trained
