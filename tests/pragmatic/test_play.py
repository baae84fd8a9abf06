import math

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from refgames.decoding import multinomial
from refgames.pragmatic import fluency
from refgames.pragmatic.agents import Listener, Speaker
from refgames.pragmatic.aggregate import aggregate_cells
from refgames.pragmatic.games import draw_images, draw_targets
from refgames.pragmatic.grid import Method
from refgames.pragmatic.play import Hearer
from refgames.pragmatic.reranking import rerank
from refgames.pragmatic.vocabulary import BOS, EOS, PAD, UNKNOWN
from refgames.storage.files import write_json
from refgames.storage.frames import read_csv, read_parquet, write_parquet


def test_targets_are_distinct_while_the_split_lasts():
    targets = draw_targets(10, 25, seed=517)
    assert [len(set(targets[start : start + 10])) for start in (0, 10, 20)] == [10, 10, 5]


@pytest.mark.parametrize(("pool", "distances"), [(2, {1}), (6, {1, 2, 3}), (None, set(range(1, 11)))])
def test_distractors_come_from_the_pool_by_the_mean_of_both_cosines(pool, distances):
    # Each view alone confuses far images; together they are a ring of 20.
    angles = torch.arange(20) * math.pi / 10
    views = [torch.stack([wave(angles), torch.full((20,), 9.0)], 1) for wave in (torch.cos, torch.sin)]
    targets = draw_targets(20, 900, seed=0)
    images, position = draw_images(targets, 20, 2, [views[0], 100 * views[1]], pool, np.random.default_rng(0))
    assert (images[np.arange(900), position] == targets).all()
    assert {len(set(row)) for row in images} == {3}
    apart = np.abs(images - targets[:, None])
    assert set(np.minimum(apart, 20 - apart).ravel()) == {0, *distances}
    assert np.bincount(position) == pytest.approx([300] * 3, rel=0.15)


@pytest.fixture
def speaker():
    torch.manual_seed(0)
    agent = Speaker(width=5, vocabulary=8, hidden=6).eval()
    tokens = torch.arange(8)
    agent.learn_vocabulary({"unspeakable": torch.isin(tokens, torch.tensor([BOS, PAD, UNKNOWN])), "blank": tokens <= 4})
    return agent


def test_the_speaker_says_no_special_token_and_never_nothing(speaker):
    found = multinomial(speaker.step, speaker.start(torch.randn(3, 5)), samples=300, max_length=4, bos=BOS, eos=EOS)
    assert found.tokens[..., 0].unique().tolist() == [5, 6, 7]
    assert found.tokens[..., 1:].unique().tolist() == [EOS, 4, 5, 6, 7]


def test_the_speaker_decodes_the_model_that_it_was_trained_as(speaker):
    speaker.blank[:] = False
    features, caption = torch.randn(1, 5), [6, 5, EOS]
    state, total = speaker.start(features), 0
    for previous, token in zip([BOS, *caption], caption, strict=False):
        log_probs, state = speaker.step(torch.tensor([previous]), state)
        total -= log_probs[0, token].item()
    assert speaker.loss(features, torch.tensor([[*caption, PAD]]), None).item() == pytest.approx(total / 3)


@torch.no_grad()
def test_a_listener_scores_each_candidate_against_its_own_game():
    torch.manual_seed(0)
    listener, features = Listener(width=5, vocabulary=8, hidden=6).eval(), torch.randn(6, 5)
    tokens = torch.tensor([[[5, 6, EOS], [7, EOS, EOS]], [[7, EOS, PAD], [4, 4, 4]]])
    games = pd.DataFrame({"images": [[0, 1, 2], [5, 3, 4]], "position": [2, 1]})
    hearer = Hearer(listener, features)
    log_probs, won = hearer.hear(hearer.encode(tokens), games)
    for row, (game, words) in enumerate([(0, [5, 6]), (0, [7]), (1, [7]), (1, [4, 4, 4])]):
        expected = (listener.encode(torch.tensor([words])) @ listener.image(features[games["images"][game]]).T)[
            0
        ].log_softmax(0)
        assert log_probs[row] == pytest.approx(expected[games["position"][game]].item(), abs=1e-6)
        assert won[row] == (expected.argmax() == games["position"][game])


RECORD = pd.DataFrame(
    [
        ("easy", 0, 0, "a dog", 2, -2.0, 1.0, -3.0, False, False),
        ("easy", 0, 1, "A red dog .", 4, -6.0, 2.0, -0.5, True, True),
        ("easy", 0, 2, "red", 1, -5.0, 3.0, -0.1, True, False),
        ("easy", 1, 0, "a cat", 2, -1.0, 4.0, -0.1, True, False),
        ("easy", 1, 1, "a cat", 2, -1.0, 4.0, -0.1, True, False),
    ],
    columns="difficulty game candidate text length log_prob entropy listener_log_prob listener_won won".split(),  # noqa: SIM905
)


@pytest.mark.parametrize(("weight", "chosen"), [(1, 0), (0.5, 1), (0, 2)])
def test_reranking_by_hand(weight, chosen):
    assert rerank(RECORD, weight, length_alpha=1)["candidate"].tolist() == [chosen, 0]


def test_a_cell_by_hand(tmp_path):
    inputs = {
        "records": RECORD,
        "corpus_records": pd.DataFrame({"difficulty": "easy", "game": [0, 1], "won": True}),
        "fluency": pd.DataFrame({"text": ["a dog", "A red dog .", "red", "a cat"], "surprisal": [1.0, 2, 3, 4]}),
        "fluency_samples": pd.DataFrame({"game": [0, 1], "text": ["a dog", "a cat"], "method": "beam-b3"}),
    }
    for name, frame in inputs.items():
        write_parquet(tmp_path / name, frame)
    write_json(tmp_path / "timings", {"seconds": {"easy": 0.5}})
    files = {name: [tmp_path / name] for name in [*inputs, "timings"]} | {
        name: tmp_path / name for name in ("cells", "outcomes", "sweep")
    }
    aggregate_cells([0], [Method("beam", 3)], 0.5, [0, 1], 1, fluency_games=2, **files)
    expected = {
        "accuracy": 0.5, "listener_accuracy": 1, "accuracy_without_reranking": 0, "accuracy_in_hindsight": 0.5,
        "accuracy_with_captions": 1, "entropy": 3, "runtime_s": 25, "distinct_1": (3 / 6 + 2 / 4) / 2,
        "distinct_2": (3 / 6 + 1 / 4) / 2, "absolute_2": 200, "absolute_3": 50, "perplexity": math.exp(3),
        "candidate_perplexity": math.exp(2.5),
    }  # fmt: skip
    assert read_csv(tmp_path / "cells").iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert read_parquet(tmp_path / "sweep")["perplexity"].tolist() == pytest.approx([math.exp(3.5), math.exp(2.5)])


@torch.no_grad()
def test_surprisal_over_a_tree_of_prefixes_is_that_of_each_text_alone(monkeypatch):
    monkeypatch.setattr(fluency, "_BATCH_NODES", 12)
    torch.manual_seed(0)
    sizes = {"vocab_size": 4, "n_embd": 8, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    model = GPT2LMHeadModel(GPT2Config(**sizes, initializer_range=1.0)).eval()
    rng = np.random.default_rng(0)
    texts = sorted((0, *rng.integers(4, size=rng.integers(1, 6)).tolist()) for _ in range(30))
    alone = [model(torch.tensor([text]), labels=torch.tensor([text])).loss.item() for text in texts]
    assert fluency.mean_surprisals(model, texts) == pytest.approx(alone, abs=1e-4)
