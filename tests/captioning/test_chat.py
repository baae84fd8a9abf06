"""Chat models as players: on this machine, and behind an address."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import pytest
import tiny_models
import torch
from pydantic import ValidationError

from refgames.captioning import Games, Picture, Player, Turn, play
from refgames.captioning.corpus.scenes import scene
from refgames.captioning.pretrained import tiny
from refgames.captioning.repeated import endpoint
from refgames.runtime.errors import UserError

PICTURES = [Picture(partial(scene, str(seed))) for seed in range(3)]
KEY = "sk-very-secret"


@pytest.mark.parametrize("make", [tiny.smolvlm, tiny_models.qwen2_vl, tiny_models.llama])
def test_a_local_model_says_and_picks_what_it_would_from_the_whole_prompt(make, tmp_path):
    player, random = Player(model=str(tiny.saved(make, tmp_path)), max_tokens=4).load(), Random(0)
    pictures, history = PICTURES if player.sees else [Picture() for _ in PICTURES], []
    for trial in range(4):
        shown = pictures if trial < 3 else pictures[::-1]
        turn = Turn(shown, trial % 3, " ".join(random.sample(tiny.WORDS, 4)), trial % 2, 1)
        for speaks in (False, True):
            messages = player.messages([*history, turn], speaks)
            whole = player.whole(messages)
            with torch.no_grad():
                pieces = player.read(messages)
                assert torch.allclose(pieces, at_once(player, "forward", whole).logits[0, -1], atol=1e-3)
        tokens = at_once(player, "generate", whole, max_new_tokens=4, do_sample=False)[0, whole["input_ids"].shape[1] :]
        assert player.say(shown, turn.target, history) == player.tokenizer.decode(tokens, skip_special_tokens=True)
        assert len(player.draft(shown, turn.target, history, 3)) == 3
        history.append(turn)


def at_once(player, method, inputs, **options):
    """By a copy of the model that has kept nothing."""
    return getattr(type(player.model).from_pretrained(player.model.name_or_path), method)(**inputs, **options)


def test_a_local_model_reads_each_picture_and_each_turn_once(tmp_path):
    player, lengths, looks = Player(model=str(tiny.saved(tiny.smolvlm, tmp_path))).load(), [], []
    player.model.lm_head.register_forward_hook(lambda *_: lengths.append(player._cache.get_seq_length()))
    player.model.base_model.vision_model.register_forward_hook(lambda *_: looks.append(1))
    history = []
    for trial in range(6):
        player.pick(PICTURES, "a red circle", history)
        history.append(Turn(PICTURES, trial % 3, "a red circle", 0, 1))
    assert (len(looks), lengths) == (3, sorted(set(lengths)))
    assert len(lengths) == 7 + 5


@pytest.fixture
def server(monkeypatch):
    """It answers with its `replies` in turn, and then with the last one. A number is a failure of that status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            served.keys.append(self.headers["Authorization"])
            reply = served.replies.pop(0) if len(served.replies) > 1 else served.replies[0]
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            body = {"error": {"message": f"not for {KEY}"}, "choices": [{"message": {"content": reply}}]}
            self.wfile.write(json.dumps(body).encode())

    monkeypatch.setenv("REFGAMES_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.keys, served.player = [], Player(model="m", address=f"http://127.0.0.1:{served.server_port}/v1")
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


def played(server, cache):
    speaker = type("Speaker", (), {"say": lambda self, pictures, target, history: f"number {target}"})()
    return play(Games().load(), speaker, server.player.load(cache))


def test_a_run_that_fails_says_why_and_pays_for_no_reply_twice(server, tmp_path):
    server.replies = ["A", 429, 503, f"{KEY}, I cannot tell", "B", 500]
    with pytest.raises(UserError, match=r"gave no reply from m .*500.*not for \[key\]") as refusal:
        played(server, tmp_path)
    assert (len(server.keys), set(server.keys)) == (5 + 1 + endpoint.RETRIES, {f"Bearer {KEY}"})
    server.replies, server.keys = ["C"], []
    rows = played(server, tmp_path)
    assert (len(server.keys), rows["unanswered"].tolist()) == (6, [False, True, *[False] * 7])
    assert (played(server, tmp_path).equals(rows), len(server.keys)) == (True, 6)
    assert KEY not in "".join([str(refusal.value), *(file.read_text() for file in tmp_path.rglob("*.json"))])


def test_the_key_of_another_service_is_not_sent(server, tmp_path, monkeypatch):
    monkeypatch.delenv("REFGAMES_API_KEY")
    server.replies = ["A"]
    played(server, tmp_path)
    assert set(server.keys) == {"Bearer none given"}


@pytest.mark.parametrize("address", ["localhost:8000", "http://me:secret@localhost/v1", "http://localhost/v1?key=1"])
def test_an_address_that_could_hold_a_key_is_refused(address):
    with pytest.raises(ValidationError, match="put any key in REFGAMES_API_KEY"):
        Player(model="m", address=address)


def test_a_reranker_is_refused_for_a_player_that_writes_no_drafts(tmp_path):
    encoder = str(tiny.saved(tiny.siglip, tmp_path))
    for model in (encoder, "collections:Counter"):
        with pytest.raises(UserError, match="leave out its `reranker`"):
            Player(model=model, reranker=encoder).load()
