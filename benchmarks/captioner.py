"""Our searches on a real captioner, against its own `generate`. It downloads the model, of 0.5 GB."""

import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers
from measuring import like_a_job, report, side_by_side
from PIL import Image

from refgames import decoding
from refgames.captioning.corpus.scenes import draw_scenes
from refgames.captioning.models import download_model, model_folder

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
IMAGES, BEAMS, LENGTH, TURNS = 2, 5, 14, 3
OTHERS = [
    partial(decoding.diverse_beam_search, groups=BEAMS, gamma=0.2),
    decoding.multinomial,
    decoding.nucleus,
    decoding.stochastic_beam_search,
]


def load() -> tuple:
    if not (folder := model_folder(MODEL, Path("cache"))).is_dir():
        download_model(MODEL, folder)
    processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    asked = [{"type": "image"}, {"type": "text", "text": "Describe this image in five words."}]
    prompt = processor.apply_chat_template([{"role": "user", "content": asked}], add_generation_prompt=True)
    with tempfile.TemporaryDirectory() as scenes:
        draw_scenes(IMAGES, 1, Path(scenes))
        pictures = [[Image.open(file).convert("RGB")] for file in sorted(Path(scenes).glob("train*/*"))]
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()
    return model, processor(text=[prompt] * IMAGES, images=pictures, return_tensors="pt")


def full_pass(model: torch.nn.Module, prompts: torch.Tensor, found: decoding.Found) -> torch.Tensor:
    """The log-probability of every candidate, without a cache. The prompts are embedded, with their images."""
    said, lengths = found.tokens.flatten(0, 1), found.lengths.flatten()[:, None]
    whole = torch.cat([prompts.repeat_interleave(BEAMS, 0), model.get_input_embeddings()(said)], 1)
    logits = model(inputs_embeds=whole, use_cache=False, logits_to_keep=LENGTH + 1).logits[:, :-1]
    return (logits.log_softmax(2).gather(2, said[..., None])[..., 0] * (torch.arange(LENGTH) < lengths)).sum(1)


@torch.no_grad()
def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, inputs = load()
    speaker, eos = decoding.LanguageModel(model), model.generation_config.eos_token_id
    shape, state = {"samples": BEAMS, "max_length": LENGTH, "bos": 0, "eos": eos}, speaker.start(**inputs)
    hamming = partial(decoding.hamming_beam_search, groups=BEAMS, penalty=0.8)

    def ours(search: partial = decoding.beam_search) -> torch.Tensor:
        return search(speaker.step, speaker.start(**inputs), **shape).tokens[:, 0]

    def theirs() -> torch.Tensor:
        found = model.generate(**inputs, num_beams=BEAMS, max_new_tokens=LENGTH, pad_token_id=eos)
        return found[:, inputs["input_ids"].shape[1] :]

    if not torch.equal(ours()[:, : (expected := theirs()).shape[1]], expected):
        raise SystemExit("beam search and generate disagree")
    prompts = model(**inputs, output_hidden_states=True).hidden_states[0]
    for search in (decoding.beam_search, hamming, *OTHERS):
        found = search(speaker.step, state, **shape)
        if not torch.allclose(found.log_prob.flatten(), full_pass(model, prompts, found), atol=1e-3):
            raise SystemExit(f"{search} and a full pass disagree")

    beam, diverse, baseline = side_by_side(ours, partial(ours, hamming), theirs, turns=TURNS)
    for name, taken, most in (("Beam", beam, 1), ("Hamming beam", diverse, 1.25)):
        detail = f"{taken:.1f} s against {baseline:.1f}"
        report(f"{name} on SmolVLM, against generate's beam", taken / baseline, "×", detail, at_most=most)


if __name__ == "__main__":
    like_a_job()
    main()
