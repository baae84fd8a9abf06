"""What the pragmatic study's larger jobs should take, fitted to the presets."""

from refgames import Setup

from .grid import Method, methods
from .settings import Pragmatic
from .sources import likely_images, model_gb, most_images


def memory_with_features(settings: Pragmatic) -> float:
    return 3000 + most_images(settings) / 30


def output_cost(settings: Pragmatic) -> float:
    """That of our speaker's output layer, against one of 10,000 tokens."""
    return 5 if settings.text.whole_vocabulary else 0.3 if settings.corpus.synthetic else 2.5


def training_minutes(settings: Pragmatic, role: str) -> float:
    agent, size = settings.training(role), output_cost(settings) if role == "speaker" else 0.4
    return 0.07 + agent.epochs * likely_images(settings) * agent.hidden * size / 2.3e6


def viewing(settings: Pragmatic, setup: Setup, model: str, speaker: object, part: str) -> tuple[float, float]:
    """The minutes of a job that encodes images, and the megabytes that it writes."""
    shown = settings.games * (1 if part == "targets" else settings.distractors * len(settings.difficulties))
    images = min(shown, likely_images(settings) / 4) / settings.images.shards
    work = images * model_gb(model, setup) * (17 if speaker and settings.speaker.split_images else 1)
    return (0.13 + work / 17, 8 * work) if speaker else (0.13 + work / 150, images / 250)


def seat_gb(settings: Pragmatic, setup: Setup, role: str) -> float:
    return model_gb(settings.seat(role).model, setup) if role in settings.seated("pretrained") else 0


def decoding_steps(settings: Pragmatic, method: Method) -> float:
    under_rsa = 1 if method.rationality is None else (settings.distractors + 1) * len(settings.difficulties)
    return settings.games * method.samples * settings.max_length * under_rsa


def playing_minutes(settings: Pragmatic, setup: Setup, method: Method) -> float:
    step_seconds = seat_gb(settings, setup, "speaker") / 80 or settings.speaker.hidden * output_cost(settings) / 6.4e6
    listening = settings.games * method.samples * seat_gb(settings, setup, "listener") / 10
    return (3.5 + decoding_steps(settings, method) * step_seconds + listening) / 60


def playing_memory(settings: Pragmatic, setup: Setup, method: Method) -> float:
    # For each of a chunk's rows, images and tokens.
    beliefs = 0 if method.rationality is None else 250 * (settings.distractors + 1) * output_cost(settings)
    models = 4000 * (seat_gb(settings, setup, "speaker") + seat_gb(settings, setup, "listener"))
    return 500 + memory_with_features(settings) + decoding_steps(settings, method) / 1000 + beliefs + models


def texts_of_a_seed(settings: Pragmatic) -> float:
    return settings.games * sum(method.samples for method in methods(settings))


def games_played(settings: Pragmatic) -> float:
    return len(settings.seeds) * len(methods(settings)) * settings.games
