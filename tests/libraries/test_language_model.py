"""Our decoders on small transformers models with random weights."""

from functools import partial

import pytest
import torch
import transformers

from refgames import decoding
from refgames.decoding import LanguageModel

EOS, IMAGE = 2, 39
SMALL = {
    "vocab_size": 40, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "initializer_range": 0.3, "pad_token_id": 0,
}  # fmt: skip
IDS = torch.tensor([[5, 6, 7, 8, 9], [0, 0, 11, 12, 13], [14, 15, 16, 17, 18]])
DECODERS = [
    decoding.beam_search,
    partial(decoding.diverse_beam_search, groups=2, gamma=0.2),
    partial(decoding.hamming_beam_search, groups=2, penalty=0.8),
    decoding.multinomial,
    decoding.nucleus,
    decoding.stochastic_beam_search,
]
SHAPE = {"samples": 3, "max_length": 5, "bos": 0, "eos": EOS}


def gpt2():
    config = transformers.GPT2Config(vocab_size=40, n_layer=2, n_embd=16, n_head=2, initializer_range=0.3)
    return transformers.GPT2LMHeadModel(config), {"input_ids": IDS}


def sliding_window():
    return transformers.MistralForCausalLM(transformers.MistralConfig(**SMALL, sliding_window=3)), {"input_ids": IDS}


def captioner():
    """Of SmolVLM's family."""
    vision = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 8,
        "patch_size": 4,
    }
    config = transformers.Idefics3Config(
        text_config=SMALL, vision_config=vision, image_token_id=IMAGE, pad_token_id=0, initializer_range=0.3
    )
    inputs = {"input_ids": IDS.index_fill(1, torch.tensor(3), IMAGE), "pixel_values": torch.randn(3, 1, 3, 8, 8)}
    model = transformers.Idefics3ForConditionalGeneration(config)
    model.lm_head.register_forward_hook(lambda *given: given[2].index_fill(-1, torch.tensor(IMAGE), -1e4))
    return model, inputs


@pytest.fixture(params=[gpt2, sliding_window, captioner])
def seated(request):
    torch.manual_seed(0)
    model, inputs = request.param()
    return model.eval(), inputs | {"attention_mask": (IDS > 0).long()}


@torch.no_grad()
def full_pass(model, inputs, game, said):
    """One unpadded prompt with its utterance, and no cache."""
    prompt = inputs["input_ids"][game][IDS[game] > 0]
    images = {"pixel_values": inputs["pixel_values"][game, None]} if "pixel_values" in inputs else {}
    logits = model(torch.cat([prompt, said])[None], use_cache=False, **images).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(1).gather(1, said[:, None]).sum().item()


def test_every_decoders_log_prob_is_that_of_a_full_pass_and_one_state_serves_all(seated):
    speaker = LanguageModel(seated[0])
    state = speaker.start(**seated[1])
    for decode in DECODERS:
        found = decode(speaker.step, state, **SHAPE, chunk_rows=6)
        for game in range(3):
            said = (tokens[:length] for tokens, length in zip(found.tokens[game], found.lengths[game], strict=True))
            assert found.log_prob[game].tolist() == pytest.approx(
                [full_pass(*seated, game, each) for each in said], abs=1e-4
            )


def test_beam_search_gives_the_tokens_of_generate(seated):
    model, inputs = seated
    speaker = LanguageModel(model)
    found = decoding.beam_search(speaker.step, speaker.start(**inputs), **SHAPE | {"eos": -1})
    theirs = model.generate(
        **inputs, num_beams=3, num_return_sequences=3, max_new_tokens=5, eos_token_id=None, pad_token_id=0
    )
    assert found.tokens.flatten(0, 1).tolist() == theirs[:, IDS.shape[1] :].tolist()


def test_rsa_drives_it(seated):
    speaker = LanguageModel(seated[0])
    state = speaker.start(**seated[1])
    others = tuple(part.roll(1, 0)[:, None] for part in state)
    plain, rational = (
        decoding.incremental_rsa(speaker.step, state, distractors=others, rationality=each, **SHAPE) for each in (0, 9)
    )
    assert torch.equal(plain.tokens, decoding.beam_search(speaker.step, state, **SHAPE).tokens)
    assert not torch.equal(plain.tokens, rational.tokens)


def test_what_it_cannot_drive_is_refused():
    with pytest.raises(ValueError, match="padding_side='left'"):
        LanguageModel(gpt2()[0]).start(IDS, (IDS > 0).long().flip(1))
    translator = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=9, d_model=4, d_ff=4, num_layers=1)
    )
    with pytest.raises(ValueError, match="does not continue a prompt"):
        LanguageModel(translator)
    hybrid = transformers.Lfm2ForCausalLM(transformers.Lfm2Config(**SMALL, layer_types=["conv", "full_attention"]))
    with pytest.raises(ValueError, match="keep more than keys and values"):
        LanguageModel(hybrid)
