import math

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from refgames.captioning.agents import Listener, Speaker
from refgames.captioning.games import draw_images, draw_targets
from refgames.captioning.playing import hear, play
from refgames.captioning.reranking import rerank
from refgames.captioning.seating import LstmListener, LstmSpeaker, Spoken
from refgames.captioning.seats import Candidates
from refgames.captioning.vocabulary import BOS, EOS, PAD, UNKNOWN, Vocabulary
from refgames.decoding import multinomial
from refgames.storage.files import write_json
from refgames.storage.frames import write_parquet
from refgames.studies.pragmatic.aggregate import aggregate_cells
from refgames.studies.pragmatic.grid import Method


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
    tokenizer = Tokenizer(models.WordLevel({"?": 0, ".": 1, "red": 2, "dog": 3, "cat": 4}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    vocabulary = Vocabulary(tokenizer, torch.arange(1, 5))
    # Anyone's text is tokenized, and what our own speaker said keeps its tokens.
    texts = [["Red dog", "cat"], Spoken.of(torch.tensor([[7, EOS, PAD], [4, UNKNOWN, 4]]), vocabulary)]
    games = pd.DataFrame({"images": [[0, 1, 2], [5, 3, 4]], "position": [2, 1]})
    log_probs, choice = hear(LstmListener(listener, vocabulary, features), texts, games)
    won = choice == games["position"].repeat(len(texts[0])).to_numpy()
    for row, (game, words) in enumerate([(0, [5, 6]), (0, [7]), (1, [7]), (1, [4, UNKNOWN, 4])]):
        expected = (listener.encode(torch.tensor([words])) @ listener.image(features[games["images"][game]]).T)[
            0
        ].log_softmax(0)
        assert log_probs[row] == pytest.approx(expected[games["position"][game]].item(), abs=1e-6)
        assert won[row] == (expected.argmax() == games["position"][game])


def test_any_model_that_exchanges_text_can_take_a_seat():
    names = ["cat", "dog", "owl"]

    class Naming:
        def propose(self, targets, decode, distractors):
            ones = np.ones((len(targets), 2))
            return Candidates([["an animal", f"a {names[target]}"] for target in targets], ones, -ones, ones)

    class Reading:
        def score(self, texts, shown):
            rows = zip(texts, shown, strict=True)
            return np.log(
                [[[1 + 2 * (names[each] in text) for each in images] for text in own] for own, images in rows]
            )

    games = pd.DataFrame(
        {"difficulty": "easy", "game": [0, 1], "target": [2, 0], "images": [[1, 2], [0, 2]], "position": [1, 0]}
    )
    record, seconds = play(Naming(), Reading(), multinomial, games)
    assert np.exp(record["listener_log_prob"]).tolist() == pytest.approx([0.5, 0.75] * 2)
    assert rerank(record, 0.5, 1)[["text", "listener_won"]].to_numpy().tolist() == [["a owl", True], ["a cat", True]]
    assert list(seconds) == ["easy"]


def test_a_decoder_that_asks_for_distractors_gets_each_difficultys_own(speaker):
    features, seen = torch.randn(5, 5), []
    vocabulary = Vocabulary(
        Tokenizer(models.WordLevel(dict(zip("abcde", range(5), strict=True)), "a")), torch.arange(1, 5)
    )

    def nosy(step, state, *, distractors, **ends):
        seen.append(distractors[0])
        return multinomial(step, state, samples=2, max_length=2, **ends)

    listener = LstmListener(Listener(width=5, vocabulary=8, hidden=6).eval(), vocabulary, features)
    shown = {"images": [[1, 0, 2], [0, 4, 3]], "position": [1, 0]}
    games = pd.DataFrame({"difficulty": ["easy", "hard"], "game": 0, "target": 0, **shown})
    play(LstmSpeaker(speaker, vocabulary, features), listener, nosy, games)
    assert torch.allclose(torch.cat(seen[1:]), speaker.image(features[torch.tensor([[1, 2], [4, 3]])]), atol=1e-6)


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
    whose = {"seed": 0, "method": "beam-b3"}
    inputs = {
        "records": RECORD.drop(columns="won").assign(**whose),
        "verdicts": RECORD[["difficulty", "game", "candidate", "won"]][::-1].assign(**whose, choice=0),
        "on_captions": pd.DataFrame({"difficulty": "easy", "game": [0, 1], "won": True}),
        "fluency": pd.DataFrame({"text": ["a dog", "A red dog .", "red", "a cat"], "surprisal": [1.0, 2, 3, 4]}),
        "fluency_samples": pd.DataFrame({"game": [0, 1], "text": ["a dog", "a cat"], **whose}),
    }
    for name, frame in inputs.items():
        write_parquet(tmp_path / name, frame)
    write_json(tmp_path / "timings", {**whose, "seconds": {"easy": {"speaking": 0.3, "listening": 0.2}}})
    files = {name: [tmp_path / name] for name in [*inputs, "timings"]}
    shown = {"shown_methods": ["beam-b3"], "shown_difficulties": ["easy"]}
    tables = aggregate_cells([0], [Method("beam", 3)], 0.5, [0, 1], 1, fluency_games=2, **files, **shown)
    expected = {
        "accuracy": 0.5, "listener_accuracy": 1, "accuracy_without_reranking": 0, "accuracy_in_hindsight": 0.5,
        "accuracy_with_captions": 1, "entropy": 3, "runtime_s": 25, "distinct_1": (3 / 6 + 2 / 4) / 2,
        "distinct_2": (3 / 6 + 1 / 4) / 2, "absolute_2": 200, "absolute_3": 50, "perplexity": math.exp(3),
        "candidate_perplexity": math.exp(2.5), "decoding_s": 15,
    }  # fmt: skip
    assert tables["cells"].iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert tables["sweep"]["perplexity"].tolist() == pytest.approx([math.exp(3.5), math.exp(2.5)])
