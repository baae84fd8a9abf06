"""The `pragmatic` section of a configuration. Its defaults are the `paper` preset."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from refgames import Corpus, Section
from refgames.captioning.settings import Agent, Difficulty, Seat, SpeakerSeat, check_split
from refgames.config import (
    Axis,
    Conflict,
    Count,
    NonNegative,
    OneOf,
    Positive,
    Seed,
    Share,
    WithPlugIns,
    check_short_names,
    is_plug_in,
    short_name,
)
from refgames.config.plugins import as_plug_in
from refgames.config.sections import AS_LIST, Location

ROLES = ("speaker", "listener", "judge")
MAX_DECODINGS = 5000
COCO_DEV_IMAGES = 5000
RELEASED_WEIGHT = 0.001
"""λ in the thesis's released code."""


class Decoder(NamedTuple):
    label: str
    function: str
    options: dict[str, str]
    """The function's own arguments, each with the setting that gives its value."""

    @property
    def takes_gamma(self) -> bool:
        return "gamma" in self.options


_SEARCH = {"alpha": "length_alpha", "top_k": "top_k"}
_SAMPLING = {"seed": "seed", "temperature": "temperature"}
_DIVERSE = _SEARCH | {"groups": "groups", "gamma": "penalty"}
_NUCLEUS = _SAMPLING | {"top_p": "top_p"}

DECODERS = {
    "multinomial": Decoder("Multinomial", "refgames.decoding.sampling:multinomial", _SAMPLING),
    "beam": Decoder("Beam", "refgames.decoding.beam:beam_search", _SEARCH),
    "diverse_beam": Decoder("Diverse beam", "refgames.decoding.beam:diverse_beam_search", _DIVERSE),
    "sampled_diverse_beam": Decoder(
        "Sampled diverse beam", "refgames.decoding.beam:sampled_diverse_beam_search", _DIVERSE | _SAMPLING
    ),
    "nucleus_diverse_beam": Decoder(
        "Nucleus diverse beam", "refgames.decoding.beam:nucleus_diverse_beam_search", _DIVERSE | _NUCLEUS
    ),
    "hamming_beam": Decoder(
        "Hamming beam",
        "refgames.decoding.beam:hamming_beam_search",
        _SEARCH | {"groups": "groups", "penalty": "penalty"},
    ),
    "nucleus": Decoder("Nucleus", "refgames.decoding.sampling:nucleus", _NUCLEUS),
    "stochastic_beam": Decoder(
        "Stochastic beam", "refgames.decoding.sampling:stochastic_beam_search", {"seed": "seed"}
    ),
    "cooled_multinomial": Decoder(
        "Cooled multinomial",
        "refgames.decoding.sampling:multinomial",
        _SAMPLING | {"temperature": "cooled_temperature"},
    ),
}


def decoder_named(name: str) -> Decoder:
    return Decoder(short_name(name), name, {}) if is_plug_in(name) else DECODERS[name]


class Images(Section):
    encoder: Location = "timm/resnet50.a1_in1k"
    """The ResNet of the speaker, the listener and visual similarity."""
    judge_encoder: Location = "timm/resnet18.a1_in1k"
    """The judge's ResNet."""
    size: Annotated[Count, Field(ge=32, le=1024)] = 224
    """The side, in pixels, to which images are scaled and cropped."""
    crop_pct: Annotated[Share, Field(ge=0.25)] = 1.0
    """The share of an image's shorter side that the crop keeps. timm evaluates the default ResNets with 0.95."""
    shards: Annotated[Count, Field(le=256)] = 8
    """How many jobs extract each encoder's features, or encode the games' images for a pretrained model."""


class Text(Section):
    tokenizer: Location = "FacebookAI/roberta-base"
    """The agents' tokenizer."""
    whole_vocabulary: bool = False
    """Whether the agents know every token, and not only those seen in training."""
    max_tokens: Count = 20
    """Training captions are cut at this many tokens."""


class DecoderGrid(Section):
    """A cell for every combination of the listed values."""

    decoder: Annotated[str, OneOf("decoder", tuple(DECODERS), plug_ins=True)]
    """The decoder's name, or a plug-in."""
    samples: Axis[Annotated[Count, Field(le=1000)]]
    """B, the number of candidates."""
    groups: Axis[Count] | None = None
    """G, for the diverse beams and `hamming_beam`. Without it, G = B."""
    penalty: Axis[NonNegative] | None = None
    """γ for the diverse beams, where smaller is more diverse; a token's cost for `hamming_beam`, where larger is."""
    top_p: Axis[Annotated[Share, Field(gt=0)]] | None = None
    """The mass that `nucleus` and `nucleus_diverse_beam` keep."""
    rationality: Axis[Annotated[NonNegative, Field(le=1000)]] | None = None
    """With it, the decoder searches under incremental RSA, and favours tokens that tell the target from the others."""

    @property
    def value_lists(self) -> list[list]:
        """The values to combine. A setting that is left out has the one value None."""
        return [values or [None] for values in (self.samples, self.penalty, self.top_p, self.rationality, self.groups)]

    @model_validator(mode="after")
    def _suits_decoder(self) -> Self:
        # What a plug-in takes is found out when it is tried.
        for key in () if is_plug_in(self.decoder) else ("groups", "penalty", "top_p"):
            taken = DECODERS[self.decoder].options.values()
            if getattr(self, key) and key not in taken:
                raise Conflict(key, f"{self.decoder} does not take it: remove it")
            if not getattr(self, key) and key in taken and key != "groups":
                raise Conflict(key, f"{self.decoder} needs it: add it")
        if self.groups and max(self.groups) > (beams := min(self.samples)):
            raise Conflict("groups", f"{max(self.groups)} groups are more than {beams} beams: use at most {beams}")
        if decoder_named(self.decoder).takes_gamma and not all(0 < gamma <= 1 for gamma in self.penalty or []):
            raise Conflict("penalty", f"{self.decoder}'s γ is a factor on a probability: use a value above 0, up to 1")
        return self


_SIZES = [5, 10, 25]
_GAMMAS = [0.2, 0.8, 0.01]
_PAPER_DECODERS = [
    DecoderGrid(decoder="multinomial", samples=_SIZES),
    DecoderGrid(decoder="beam", samples=_SIZES),
    DecoderGrid(decoder="diverse_beam", samples=[5], groups=[5], penalty=_GAMMAS),
    DecoderGrid(decoder="diverse_beam", samples=[10], groups=[2, 5, 10], penalty=_GAMMAS),
    DecoderGrid(decoder="diverse_beam", samples=[25], groups=[2, 5, 25], penalty=_GAMMAS),
    DecoderGrid(decoder="cooled_multinomial", samples=_SIZES),
    DecoderGrid(decoder="hamming_beam", samples=_SIZES, penalty=[0.2, 0.8]),
    DecoderGrid(decoder="nucleus", samples=_SIZES, top_p=[0.9]),
    DecoderGrid(decoder="stochastic_beam", samples=_SIZES),
]


class Fluency(Section):
    model: Location = "openai-community/gpt2"
    """The causal language model whose perplexity is reported."""
    games: Count = 1000
    """Fluency is measured on the first so many games."""
    candidates: Count = 2
    """How many candidates of each of those games are drawn and scored, besides the chosen ones."""


class People(Section):
    games: Annotated[Count, Field(le=1000)] = 72
    """The first so many games are shown to human listeners, and on the page of games, each at one difficulty."""
    trials: Annotated[Count, Field(le=1000)] = 36
    """How many of those one person plays."""
    checks: Annotated[Seed, Field(le=100)] = 4
    """Attention checks among them. A person who misses more than a quarter is left out."""
    answers: Location | None = None
    """The folder with the files that people saved."""


class Speaker(Agent, SpeakerSeat):
    """Who takes the seat, and how ours is trained."""


class Listener(Agent, Seat):
    """Who takes the seat, and how our listener and our judge are trained."""


def _known_top_k(given: Any) -> Any:
    if given in (None, "samples") or (isinstance(given, int) and given >= 2):
        return given
    raise ValueError(f"should be a whole number from 2, samples or null, not {given!r}")


class Pragmatic(WithPlugIns):
    corpus: Corpus = Corpus()
    images: Images = Images()
    text: Text = Text()
    speaker: Speaker = Speaker()
    listener: Listener = Listener()
    judge: Seat = Seat()
    seeds: Axis[Seed] = [0, 1, 2, 3, 4]
    """A speaker, a listener and a judge are trained for each."""
    agents_from: Location | None = None
    """A results folder whose agents play on this corpus, so that none is trained."""
    games: Annotated[Count, Field(le=100_000)] = 1000
    """Games in each cell."""
    game_seed: Seed = 517
    """Seeds the targets, the distractors and the samplers."""
    distractors: Count = 2
    """Distractors in a game."""
    difficulties: Axis[Difficulty] = ["easy", "hard", "nearest"]
    """How distractors are drawn."""
    hard_pool: Count = 1000
    """`hard` draws from so many of the target's nearest images: at most half of the development split."""
    similarity: Annotated[str, OneOf("similarity", ("both", "visual", "text"))] = "both"
    """What makes images near: ResNet features, caption embeddings, or the mean of both cosines."""
    caption_encoder: Location = "FacebookAI/roberta-base"
    """The model that embeds captions for that."""
    decoders: Annotated[list[DecoderGrid], Field(min_length=1), AS_LIST] = _PAPER_DECODERS
    """The decoder settings to play with."""
    max_length: Annotated[Count, Field(le=100)] = 10
    """The most tokens in an utterance, its end token included."""
    length_alpha: NonNegative = 1.0
    """Beam decoders and re-ranking score an utterance by log P / length^alpha."""
    top_k: Annotated[int | Literal["samples"] | None, BeforeValidator(_known_top_k)] = "samples"
    """Cuts each beam to its best so many tokens. `samples` is B, as in the thesis. With null, search is exact."""
    temperature: Positive = 1.0
    """The temperature of `multinomial`, `nucleus`, and the diverse beams that draw their extensions."""
    cooled_temperature: Positive = 0.55
    """The temperature of `cooled_multinomial`. At the default, `reduced`'s samples are as diverse as the thesis's."""
    speaker_weight: Share = 0.5
    """λ: re-ranking picks the largest λ·log S + (1 − λ)·log L."""
    weight_sweep: Axis[Share] = [0, 0.001, 0.1, 0.5, 0.9, 1]
    """The values of λ to report besides."""
    bfloat16: bool = False
    """Whether a GPU runs pretrained seats and the fluency model in 16 bits: half the memory, and rounder numbers."""
    fluency: Fluency = Fluency()
    people: People = People()

    @classmethod
    def upgraded(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        if version > 2:
            return saved
        return saved | {
            "decoders": [grid | {"decoder": as_plug_in(grid["decoder"], DECODERS)} for grid in saved["decoders"]]
        }

    def seat(self, role: str) -> Seat:
        kind = SpeakerSeat if role == "speaker" else Seat
        return kind(**getattr(self, role).model_dump(include=set(kind.model_fields)))

    def seated(self, kind: str) -> list[str]:
        """The roles that such a model takes."""
        return [role for role in ROLES if getattr(self, role).kind == kind]

    def training(self, role: str) -> Agent:
        section = self.speaker if role == "speaker" else self.listener
        return Agent(**section.model_dump(include=set(Agent.model_fields)))

    def tokens_offered(self, samples: int) -> int | None:
        """The top-K of a search with so many beams. A lone token could be the end, which would leave no beam."""
        return max(samples, 2) if isinstance(self.top_k, str) else self.top_k

    def encoder_of(self, role: str) -> str:
        return self.images.judge_encoder if role == "judge" else self.images.encoder

    def check_size(self, points: int) -> None:
        methods = sum(math.prod(map(len, grid.value_lists)) for grid in self.decoders)
        decodings = points * len(self.seeds) * methods
        if decodings > MAX_DECODINGS:
            raise Conflict(
                "decoders",
                f"with the seeds, these make {decodings:,} decodings, and the limit is {MAX_DECODINGS:,}: use fewer",
            )

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        self.check_size(points=1)
        check_short_names("decoders", [grid.decoder for grid in self.decoders])
        if "hard" in self.difficulties and self.hard_pool < self.distractors:
            raise Conflict(
                "hard_pool", f"a pool of {self.hard_pool} cannot fill a game: use at least {self.distractors}"
            )
        if self.corpus.path is None:
            images = self.corpus.dev_scenes if self.corpus.synthetic else COCO_DEV_IMAGES
            check_split(images, self.distractors, self.hard_pool if "hard" in self.difficulties else None)
        return self
