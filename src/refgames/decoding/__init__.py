"""Search and sampling over any step function, for many games at once.

`step(tokens[N], state)` returns `(log_probs[N, V], state)`. A state is a tuple of tensors whose first axis is N, and
the initial state has a row per game.

`chunk_rows=1024` is the most rows that a step is given. For a chat model with several end tokens, give `eos` a list.
Their probabilities are then added, and the first stands for them all in the result. Scores in half precision are
converted to float32. A NaN among them raises a `ValueError` that names the game.

- `multinomial`: `seed=0`, `temperature=1`.
- `nucleus`: `seed=0`, `temperature=1`, `top_p=0.9`.
- `stochastic_beam_search`: `seed=0`.
- `beam_search`: `alpha=1`, the power of the length by which scores are divided; `top_k=None`, a limit on the tokens
  tried for each beam; `logits=False`. With `logits`, the step need not normalise its scores, which is faster.
- `diverse_beam_search`: `groups`, `gamma`, and those of `beam_search`.
- `sampled_diverse_beam_search`, `nucleus_diverse_beam_search`: Those of `diverse_beam_search` but `logits`, and those
  of `multinomial` or `nucleus`.
- `hamming_beam_search`: `groups`, `penalty`, and those of `beam_search`.
- `incremental_rsa`: `distractors`, `rationality`, `search=beam_search`, and the arguments of that search. `distractors`
  is the state for each game's other images, which lie along an added second axis. The step gets a row for each image.
"""

from refgames.decoding.beam import (
    beam_search,
    diverse_beam_search,
    hamming_beam_search,
    nucleus_diverse_beam_search,
    sampled_diverse_beam_search,
)
from refgames.decoding.core import Found
from refgames.decoding.language_model import LanguageModel
from refgames.decoding.rsa import incremental_rsa
from refgames.decoding.sampling import multinomial, nucleus, stochastic_beam_search

__all__ = [
    "Found",
    "LanguageModel",
    "beam_search",
    "diverse_beam_search",
    "hamming_beam_search",
    "incremental_rsa",
    "multinomial",
    "nucleus",
    "nucleus_diverse_beam_search",
    "sampled_diverse_beam_search",
    "stochastic_beam_search",
]
