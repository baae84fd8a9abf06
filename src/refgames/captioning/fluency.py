"""Perplexity of utterances under a pretrained language model.

Candidates often start alike, so they are merged into a tree in which each shared start is read once. Not every model
can read such a tree. A job therefore compares its largest trees with a plain pass over single texts. If they differ, it
reads every text on its own, which is slower, and its log says so. A text that is longer than the model's positions is
scored in parts, each without the parts before it.
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from refgames.captioning.pretrained.loading import load_plain, text_positions
from refgames.captioning.reranking import rerank
from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress
from refgames.runtime.seeds import seed_from
from refgames.storage.frames import read_parquet, write_parquet

log = logging.getLogger(__name__)

_BATCH_NODES = 256
_TOLERANCE = 1e-3  # nats, on any one token

Tokens = tuple[int, ...]
Tree = tuple[dict[Tokens, int], list[Tokens]]
Scores = dict[Tokens, Tensor]
"""For each sequence, the log-probability of each token after the first."""


def score_fluency(
    records: list[Path],
    model: Path,
    games: int,
    candidates: int,
    seed: int,
    speaker_weights: list[float],
    length_alpha: float,
    fluency: Path,
    fluency_samples: Path,
    device: str = "cpu",
    bfloat16: bool = False,
) -> None:
    """Score what is chosen at any weight, and a sample of the candidates, in the first games. Each text once."""
    texts, drawn = set(), []
    for path in records:
        record = read_parquet(path).query("game < @games")
        for weight in speaker_weights:
            texts.update(rerank(record, weight, length_alpha)["text"])
        shuffled = record.drop_duplicates(["game", "candidate", "text"]).sample(
            frac=1, random_state=seed_from(seed) % 2**32
        )
        drawn.append(shuffled.groupby("game").head(candidates)[["seed", "method", "game", "text"]])
        texts.update(drawn[-1]["text"])

    language_model = load_plain(AutoModelForCausalLM, model, device, bfloat16)
    tokenizer = AutoTokenizer.from_pretrained(model)
    ordered = sorted(texts - {""})  # a pretrained speaker may end at once
    token_ids = tokenizer(ordered, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    surprisal = mean_surprisals(language_model, [(start, *ids) for ids in token_ids])
    write_parquet(fluency, pd.DataFrame({"text": ordered, "surprisal": surprisal}))
    write_parquet(fluency_samples, pd.concat(drawn))


@torch.inference_mode()
def mean_surprisals(model: PreTrainedModel, sequences: list[Tokens]) -> np.ndarray:
    """Nats per token after the first. A text that is too long for the model is read in parts, each from that token."""
    room = text_positions(model)
    parts = [[(whole[0], *whole[at : at + room]) for at in range(1, max(2, len(whole)), room)] for whole in sequences]
    trees = _trees([part for of_text in parts for part in of_text])
    # In bfloat16, rounding would hide a model's faults on a tree.
    found = _checked(model, trees) if trees and model.dtype != torch.bfloat16 else {}
    takes_trees = bool(found)
    # A masked model, such as BERT, would see each token that it is asked to predict.
    if trees and not takes_trees:
        first, second = _plainly(model, [(10, 11, 12, 13), (10, 11, 13, 13)]).values()
        if abs(first[0] - second[0]) > _TOLERANCE:
            raise UserError("the fluency model does not read from left to right: use one such as GPT-2")
    for nodes, members in progress(trees, "batches of utterances"):
        if any(member not in found for member in members):
            found |= _as_tree(model, nodes, members) if takes_trees else _plainly(model, members)
    return np.array([-float(torch.cat([found[part] for part in of_text]).mean()) for of_text in parts])


def _checked(model: PreTrainedModel, trees: list[Tree]) -> Scores:
    """The largest, the bushiest and the deepest tree's scores, or none if they differ from a plain pass.

    A model may ignore the mask or the positions, or attend within a window, which only long texts and late nodes leave.
    """
    sizes = [(len(nodes), len(members), max(map(len, members))) for nodes, members in trees]
    found: Scores = {}
    tried = []
    try:
        for index in set(np.argmax(sizes, 0).tolist()):
            found |= _as_tree(model, *trees[index])
            tried += trees[index][1][-2:]
        plain = _plainly(model, [max(found, key=len), *tried])
        gap = torch.cat([found[text] - plain[text] for text in plain]).abs().max()
        if not gap <= _TOLERANCE:
            raise ValueError(f"it is off by {gap:.2g} nats")
    except Exception as error:
        log.warning("reading each text on its own, which is slower, since the model fails on a tree of them: %s", error)
        return {}
    return found


def _plainly(model: PreTrainedModel, sequences: list[Tokens]) -> Scores:
    """Sequences of one length share a pass, so that there is no padding to mask."""
    found: Scores = {}
    for length in set(map(len, sequences)):
        alike = [sequence for sequence in sequences if len(sequence) == length]
        tokens = torch.tensor(alike, device=model.device)
        logits = model(input_ids=tokens[:, : max(1, length - 1)], use_cache=False).logits
        log_probs = logits.log_softmax(2, torch.promote_types(logits.dtype, torch.float32))
        found.update(zip(alike, log_probs.gather(2, tokens[:, 1:, None])[..., 0], strict=True))
    return found


def _as_tree(model: PreTrainedModel, nodes: dict[Tokens, int], members: list[Tokens]) -> Scores:
    """Candidates share most of their openings, so each prefix is read once, and attends to its ancestors alone."""
    sees = torch.eye(len(nodes), dtype=torch.bool)
    for prefix, node in nodes.items():
        sees[node] |= sees[nodes.get(prefix[:-1], node)].clone()
    logits = model(
        input_ids=torch.tensor([[prefix[-1] for prefix in nodes]], device=model.device),
        position_ids=torch.tensor([[len(prefix) - 1 for prefix in nodes]], device=model.device),
        attention_mask=torch.where(sees, 0, torch.finfo(model.dtype).min)[None, None].to(model.device, model.dtype),
        use_cache=False,
    ).logits[0]
    log_probs = logits.log_softmax(1)
    return {
        sequence: log_probs[[nodes[sequence[:end]] for end in range(1, len(sequence))], list(sequence[1:])]
        for sequence in members
    }


def _trees(sequences: list[Tokens]) -> list[Tree]:
    """Batches of consecutive sequences, each with a number for every proper prefix, parents first."""
    trees: list[Tree] = []
    for sequence in sequences:
        if not trees or len(trees[-1][0]) >= _BATCH_NODES:
            trees.append(({}, []))
        nodes, members = trees[-1]
        members.append(sequence)
        for end in range(1, len(sequence)):
            nodes.setdefault(sequence[:end], len(nodes))
    return trees
