"""Hamming beam search against the group beam search of transformers 4.55, on the same causal model."""

import sys
import time

import torch
from measuring import like_a_job, peak_flops, report, side_by_side

from refgames.decoding import hamming_beam_search

PROMPTS, BEAMS, GROUPS, LENGTH, PENALTY = 16, 10, 10, 10, 0.8  # a cell of the grid
TURNS = 5
# Random weights, spread widely enough that no two beams tie. The vocabulary is GPT-2's.
SIZES = {"n_layer": 2, "n_embd": 128, "n_head": 2, "initializer_range": 0.3}


@torch.no_grad()
def main() -> None:
    sys.modules["kernels"] = None  # a package of our own transformers, which the older one must not find
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES, eos_token_id=None)).eval()
    prompts = torch.randint(model.config.vocab_size, (PROMPTS, 1))
    in_steps, rows = [], []

    def step(tokens: torch.Tensor, state: tuple) -> tuple:
        """The state is a game's prompt at first, and then the model's keys and values."""
        start = time.perf_counter()
        cache = transformers.DynamicCache.from_legacy_cache(list(zip(state[::2], state[1::2], strict=False)))
        out = model(state[0] if len(state) == 1 else tokens[:, None], past_key_values=cache)
        in_steps.append(time.perf_counter() - start)
        rows.append(len(tokens))
        return out.logits[:, -1], sum(out.past_key_values.to_legacy_cache(), ())

    def ours() -> torch.Tensor:
        shape = {"samples": BEAMS, "groups": GROUPS, "max_length": LENGTH}
        return hamming_beam_search(step, (prompts,), **shape, penalty=PENALTY, logits=True, bos=0, eos=-1).tokens

    def theirs() -> torch.Tensor:
        shape = {"num_beams": BEAMS, "num_return_sequences": BEAMS, "num_beam_groups": GROUPS, "max_new_tokens": LENGTH}
        found = model.generate(prompts, attention_mask=torch.ones_like(prompts), diversity_penalty=PENALTY, **shape)
        return found[:, 1:].view(PROMPTS, BEAMS, LENGTH)

    if list(map(sorted, ours().tolist())) != list(map(sorted, theirs().tolist())):
        raise SystemExit("the two searches disagree")
    multiplied = model.num_parameters() - model.transformer.wpe.weight.numel()
    floor = 2 * sum(rows) * multiplied / peak_flops()
    in_steps.clear()
    taken, baseline = side_by_side(ours, theirs, turns=TURNS)
    detail = f"{taken:.2f} s against {baseline:.2f}; {taken / floor:.1f}× the floor of {floor:.2f}"
    detail += f"; the model's steps alone take {sum(in_steps) / TURNS:.2f}"
    report(f"Hamming beam, against transformers {transformers.__version__}", baseline / taken, "×", detail, at_least=2)


if __name__ == "__main__":
    like_a_job()
    main()
