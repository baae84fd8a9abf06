"""An image-to-text model as the speaker, and a dual encoder, such as CLIP or SigLIP, as the listener or the judge.

A view is what such a model has made of an image. It is stored, so that every game and decoder shares it.
A model plays on the images whose `views` it has been given.

A dual encoder or a `caption_encoder` reads as much of a long text as it has positions for. SigLIP and SigLIP 2 get the
text in lower case, as they did in training.
"""

from collections import UserDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL.Image import Image, radial_gradient
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.models import check_kind
from refgames.captioning.pretrained.loading import load_model, text_positions
from refgames.captioning.seats import Candidates, Decode
from refgames.captioning.settings import SpeakerSeat
from refgames.decoding.core import State, end_tokens, merge_ends
from refgames.decoding.language_model import LanguageModel
from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import open_tensors, write_tensors

_REQUEST = "Write a short caption for this photo."
_STEPS_TRIED = 3


def _for(model: Any, tensor: Tensor) -> Tensor:
    return tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)


class Captioner:
    """An image reaches the text in the prompt, as in SmolVLM and GIT, or by cross-attention, as in BLIP."""

    def __init__(self, folder: Path, seat: SpeakerSeat, device: str = "cpu", bfloat16: bool = False) -> None:
        self.model = load_model(AutoModelForImageTextToText, folder, device, bfloat16)
        self.seat, self.device = seat, device
        self._plain_prompt = " ".join(filter(None, (seat.prompt, seat.opening)))
        config, self.tokenizer = self.model.config, AutoTokenizer.from_pretrained(folder)
        self._has_image_token = hasattr(config, "image_token_id")
        self.processor = (AutoProcessor if self._has_image_token else AutoImageProcessor).from_pretrained(folder)
        if hasattr(scaler := getattr(self.processor, "image_processor", None), "do_image_splitting"):
            scaler.do_image_splitting = seat.split_images  # type: ignore[union-attr]

        told, writer = self.model.generation_config, self.model
        self._first, ends = told.bos_token_id, told.eos_token_id
        if config.model_type == "blip":
            writer, text = self.model.text_decoder, config.text_config
            self._first, ends = text.bos_token_id, text.sep_token_id
        elif config.model_type == "vision-encoder-decoder":
            writer, self._first = self.model.decoder, told.decoder_start_token_id
        self._attends, self._writer = writer is not self.model, LanguageModel(writer)
        self._ends = end_tokens(ends)
        self.eos = self._ends[0]
        self.views: Mapping[int, State] = {}

    def inputs(self, picture: Image) -> dict[str, Tensor]:
        """The picture's tensors, as the model's own forward pass takes them."""
        if not self._has_image_token:
            inputs = {"input_ids": self._plain_tokens(), **self.processor(picture, return_tensors="pt")}
        elif self.processor.chat_template:
            asked = [{"type": "image", "image": picture}, {"type": "text", "text": self.seat.prompt or _REQUEST}]
            chat, opening = [{"role": "user", "content": asked}], self.seat.opening
            chat += [{"role": "assistant", "content": [{"type": "text", "text": opening}]}] if opening else []
            ending = {"continue_final_message" if opening else "add_generation_prompt": True}
            inputs = self.processor.apply_chat_template(
                chat, tokenize=True, return_dict=True, return_tensors="pt", **ending
            )
        elif self.model.config.model_type == "paligemma":
            # Its processor closes the prompt, so an opening goes in as the answer, less the end token that it gets.
            words = {"text": self.seat.prompt or "", "suffix": self.seat.opening or ""}
            whole = self.processor(images=picture, **words, return_tensors="pt")
            inputs = {name: whole[name][:, :-1] for name in ("input_ids", "attention_mask", "token_type_ids")}
            inputs["pixel_values"] = whole["pixel_values"]
        else:
            inputs = self.processor(images=picture, text=self._plain_prompt, return_tensors="pt")
        return {name: _for(self.model, tensor) for name, tensor in inputs.items()}

    def _plain_tokens(self) -> Tensor:
        words = self.tokenizer(self._plain_prompt, add_special_tokens=False)["input_ids"]
        return torch.tensor([[self._first, *words]], device=self.device)

    def look(self, picture: Image) -> State:
        """What is worth keeping of an image. Keys and values for cross-attention would be 20 times the states' size."""
        inputs = self.inputs(picture)
        if not self._attends:
            return self._writer.start(**inputs)
        encoder: Any = self.model.encoder if self.model.config.is_encoder_decoder else self.model.vision_model
        states = encoder(inputs["pixel_values"]).last_hidden_state
        return (getattr(self.model, "enc_to_dec_proj", torch.nn.Identity())(states),)

    def start(self, views: Sequence[State]) -> State:
        joined = tuple(_for(self.model, part) for part in LanguageModel.join(views))
        if not self._attends:
            return joined
        return self._writer.start(self._plain_tokens().expand(len(views), -1), encoder_hidden_states=joined[0])

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """With one end token, since a user's decoder is promised one."""
        log_probs, state = self._writer.step(tokens, state)
        return merge_ends(log_probs, self._ends), state

    @property
    def rows_at_once(self) -> int:
        state = self.start([next(iter(self.views.values()))])
        room = 250e6 if self.device == "cpu" else 2e9  # bytes for the states of one step's rows, which it copies twice
        return max(1, int(room / sum(part.nbytes for part in state)))

    def propose(self, targets: np.ndarray, decode: Decode, distractors: np.ndarray | None = None) -> Candidates:
        """All games' keys and values would not fit in memory, so a first state only names its image."""
        others = {} if distractors is None else {"distractors": (torch.tensor(distractors, device=self.device),)}
        first = (torch.tensor(targets, device=self.device),)
        found = decode(self._step_from_image, first, bos=0, eos=self.eos, **others)
        said = [[token for token in row if token != self.eos] for row in found.tokens.flatten(0, 1).tolist()]
        texts = self.tokenizer.batch_decode(said, skip_special_tokens=True)
        return Candidates.of([" ".join(text.split()) for text in texts], found)

    def _step_from_image(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        if len(state) == 1:
            images, rows = state[0].unique(return_inverse=True)
            state = tuple(part[rows] for part in self.start([self.views[image] for image in images.tolist()]))
        return self.step(tokens, state)


class DualEncoder:
    def __init__(self, folder: Path, device: str = "cpu", bfloat16: bool = False) -> None:
        self.model, self.device = load_model(AutoModel, folder, device, bfloat16), device
        if not all(hasattr(self.model, part) for part in ("get_text_features", "get_image_features", "logit_scale")):
            raise UserError(f"a {type(self.model).__name__} is no dual encoder: use a model such as CLIP or SigLIP")
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.processor = AutoImageProcessor.from_pretrained(folder)
        self.views: Mapping[int, State] = {}
        self._read: dict[str, Tensor] = {}

    def look(self, picture: Image) -> State:
        inputs = {
            name: _for(self.model, tensor) for name, tensor in self.processor(picture, return_tensors="pt").items()
        }
        return (normalize(self.model.get_image_features(**inputs).pooler_output.float()),)

    def read(self, texts: Sequence[str]) -> Tensor:
        """Scaled, so that the dot product with an image is a logit."""
        # SigLIP pools its last position, and was trained on texts that are padded to full length, without a mask.
        # They were in lower case, which the tokenizer of SigLIP 2 does not see to.
        is_siglip = self.model.config.model_type.startswith("siglip")
        inputs = self.tokenizer(
            [text.lower() if is_siglip else text for text in texts],
            padding="max_length" if is_siglip else True,
            truncation=True,
            max_length=text_positions(self.model),
            split_special_tokens=True,
            return_tensors="pt",
        ).to(self.device)
        given = {"input_ids": inputs["input_ids"]} if is_siglip else inputs
        pooled = self.model.get_text_features(**given).pooler_output
        return normalize(pooled.float()) * self.model.logit_scale.float().exp()

    def score(self, texts: Sequence[Sequence[str]], shown: np.ndarray) -> np.ndarray:
        """Each text is read once, however many games, difficulties and decoders say it."""
        new = sorted({text for game in texts for text in game} - self._read.keys(), key=lambda text: (len(text), text))
        size = 16 if self.device == "cpu" else 512
        for start in range(0, len(new), size):
            batch = new[start : start + size]
            self._read.update(zip(batch, self.read(batch).cpu(), strict=True))
        said = torch.stack([torch.stack([self._read[text] for text in game]) for game in texts])
        images = torch.stack([torch.cat([self.views[image][0] for image in game]) for game in shown.tolist()])
        return (said.double() @ images.double().mT).numpy()


def encode_images(
    speaker: SpeakerSeat | None,
    part: Literal["targets", "distractors"],
    shard: int,
    shards: int,
    root: Path,
    corpus: Path,
    games: Path,
    model: Path,
    views: Path,
    device: str = "cpu",
    bfloat16: bool = False,
) -> None:
    """For a speaker, or else a dual encoder. An image that is a target in any game is left out of the distractors."""
    table, files = read_parquet(games), read_parquet(corpus)["image"]
    targets = np.unique(table["target"])
    images = targets if part == "targets" else np.setdiff1d(np.stack(table["images"].tolist()), targets)
    seer = Captioner(model, speaker, device, bfloat16) if speaker else DualEncoder(model, device, bfloat16)
    tensors: dict[str, Tensor] = {}
    with ImageFolder(root) as folder:
        for image in progress(images[shard::shards].tolist(), "images"):
            view = seer.look(folder.load(files[image]))
            tensors |= {f"{image}.{place}": tensor.cpu() for place, tensor in enumerate(view)}
    write_tensors(views, tensors)


class Views(UserDict):
    """What a model saw of each image, by its row in the corpus. A speaker's are large, so each is read on demand."""

    def __init__(self, shards: list[Path]) -> None:
        self.data, self._parts = {}, 0
        for file in map(open_tensors, shards):
            for name in file.keys():  # noqa: SIM118 (not a dict)
                image, place = map(int, name.split("."))
                self.data[image], self._parts = file, max(self._parts, place + 1)

    def __getitem__(self, image: int) -> State:
        return tuple(self.data[image].get_tensor(f"{image}.{place}") for place in range(self._parts))


def try_captioner(name: str, folder: Path, seat: SpeakerSeat) -> None:
    """Our steps must give what the model gives in one pass, which they do not if it has positions of its own."""
    check_kind(folder, "speaker")
    captioner, picture = Captioner(folder, seat), radial_gradient("L").convert("RGB")
    said = torch.tensor(
        (captioner.tokenizer("a " * _STEPS_TRIED, add_special_tokens=False)["input_ids"])[:_STEPS_TRIED]
    )
    try:
        state, stepped = captioner.start([captioner.look(picture)]), []
        for token in [said[0], *said]:
            log_probs, state = captioner.step(token[None], state)
            stepped.append(log_probs[0, said[0]])
    except TypeError as error:
        raise UserError(f"it cannot go on from its keys and values alone ({error}): choose another model") from error
    whole = full_pass(captioner, picture, said)[:, said[0]]
    if not torch.allclose(torch.stack(stepped), whole, atol=2e-3):
        raise UserError("token by token, it does not give what it gives in one pass: choose another model")


def full_pass(captioner: Captioner, picture: Image, said: Tensor) -> Tensor:
    """The model's own log-probabilities, without a cache: before each token, and after the last."""
    inputs = captioner.inputs(picture)
    prompt = inputs.pop("input_ids")
    for key, value in inputs.items():
        if value.shape == prompt.shape:  # a mask, or the tokens' types
            # PaliGemma's answer has type 1, and its prompt, which it reads in both directions, type 0.
            last = value[:, -1:].clamp(min=int(captioner.model.config.model_type == "paligemma"))
            inputs[key] = torch.cat([value, last.expand(1, len(said))], 1)
    tokens = "decoder_input_ids" if captioner.model.config.is_encoder_decoder else "input_ids"
    inputs[tokens] = torch.cat([prompt, said[None]], 1)
    return captioner.model(**inputs, use_cache=False).logits[0, -len(said) - 1 :].log_softmax(1)


def try_dual_encoder(name: str, folder: Path) -> None:
    check_kind(folder, "listener")
    encoder = DualEncoder(folder)
    encoder.views = {0: encoder.look(radial_gradient("L").convert("RGB"))}
    if not np.isfinite(encoder.score([["a", "a a"]], np.zeros((1, 1), int))).all():
        raise UserError("its scores are not finite: choose another model")
