"""Each fault that is planted in the manual's plug-ins gets one line, with the plug-in's name and the mend."""

import importlib
import re
import uuid
from contextlib import nullcontext

import numpy as np
import pytest
from documents import lab_source
from plans import plan_of

from refgames.runtime.errors import UserError
from refgames.signalling.environments import draw_rounds
from refgames.signalling.packs import PlainPack
from refgames.signalling.settings import Agents, Game, Run

pytestmark = pytest.mark.usefixtures("ours_unchanged")

LAB = lab_source()
SENT, HEARD = "self.channel(self.output(states))", "(self.look(candidates) * heard[:, None]).sum(2)"
DRAWN = "rng.choice(values, (rounds, game.attributes), p=1 / values / (1 / values).sum())"
DECODED = "return multinomial(narrowed, state, samples=samples, max_length=max_length, bos=bos, eos=eos, seed=seed)"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(old="", new=""):
        assert old in LAB
        name = f"lab_{uuid.uuid4().hex}"
        (tmp_path / f"{name}.py").write_text(LAB.replace(old, new))
        importlib.invalidate_caches()
        return name

    return write


def tried(module, folder, decoder=(), **changes):
    temporal = {
        "architectures": [f"{module}:gru_agents", f"{module}:average_agents"], "train_envs": f"{module}:zipf",
        "metrics": f"{module}:message_entropy", "losses": "regular", "repeat_chances": 0.5, "agents": {"hidden": 8},
    }  # fmt: skip
    decoders = [{"decoder": f"{module}:top_five", "samples": 3, **dict(decoder)}]
    job = plan_of(temporal=temporal | changes, pragmatic={"decoders": decoders})["try_plug_ins"][""]
    job.run(passed=folder / "passed")


@pytest.mark.parametrize("estimator", ["gumbel", "straight_through", "reinforce"])
def test_the_manuals_plug_ins_pass(lab, tmp_path, estimator, caplog):
    tried(
        lab("self.look(targets)", "self.look(targets.sub_(1))"),
        tmp_path,
        agents={"hidden": 8, "estimator": estimator},
        eval_rounds=129,
    )
    assert ((tmp_path / "passed").is_file(), caplog.text) == (True, "")


@pytest.mark.parametrize(
    ("old", "new", "changes", "message"),
    [
        (
            SENT,
            f"{SENT}.transpose(0, 1)",
            {},
            r"gru_agents: the sender's symbols have the shape \[5, 13, 26\]: return \[rounds, le",
        ),
        (
            SENT,
            f"{SENT}.argmax(2)",
            {},
            "gru_agents: the sender's symbols are torch.int64: return one tensor of floats",
        ),
        (SENT, f"{SENT}.detach()", {}, "gru_agents: no gradient reaches the sender"),
        (SENT, f"{SENT}.squeeze()", {"eval_rounds": 129}, r"gru_agents: the sender's symbols have the shape \[5, 26\]"),
        (
            SENT,
            "self.output(states)",
            {"agents": {"estimator": "reinforce"}},
            "gru_agents: .* not shares that sum to 1",
        ),
        (
            "self.look(targets)",
            "self.look(targets - 1e-4 * targets.mean(0))",
            {},
            "gru_agents: in the sender, a round sees a later",
        ),
        (
            "self.look(targets)",
            "self.look(targets.long().flip(0).float())",
            {},
            "gru_agents: in the sender, a round sees a later",
        ),
        (
            "self.look(targets)",
            "self.look(targets + np.random.rand())",
            {},
            "gru_agents: .* draw every random number with torch",
        ),
        ("heard[:, None]", "heard.roll(-1, 0)[:, None]", {}, "gru_agents: in the receiver, a round sees a later one"),
        (
            HEARD,
            f"{HEARD}.T",
            {},
            r"gru_agents: the receiver's scores have the shape \[11, 13\]: return \[rounds, candidates\]",
        ),
        (HEARD, f"{HEARD} / 0", {}, "gru_agents: the receiver's scores hold NaN or infinity"),
        ("", "", {"losses": "temporal"}, "gru_agents: the temporal loss needs .* or set `losses: regular`"),
        (
            "Sender(game, agents), Receiver(game, agents)",
            "Sender(game, agents)",
            {},
            "gru_agents: it returned Sender: return two",
        ),
        (
            "self.read(symbols)",
            "self.reed(symbols)",
            {},
            r"gru_agents: AttributeError: .* 'reed' \(lab_\w+\.py, line \d+\)$",
        ),
        (
            "def gru_agents(",
            "@__import__('functools').cache\ndef gru_agents(",
            {},
            "gru_agents: two runs would share weights",
        ),
        (
            "    return Sender(game",
            "    torch.manual_seed(4)\n    return Sender(game",
            {},
            "gru_agents: it sets torch's seed",
        ),
        (
            "self.length = ",
            "self.more = [nn.Linear(1, 1)]\n        self.length = ",
            {},
            "gru_agents: the layers in self.more",
        ),
        (
            "self.look(targets)",
            "self.look(targets + torch.zeros(99, 1)[: len(targets)])",
            {},
            "gru_agents: RuntimeError: The size",
        ),
        (f"return {HEARD}", HEARD, {}, "gru_agents: the receiver returned NoneType"),
        (DRAWN, f"{DRAWN} - 1", {}, "zipf: the targets hold 0: use whole numbers from 1 to game.values, here 8"),
        (DRAWN, f"{DRAWN} + 256", {}, "zipf: the targets hold 2.."),
        (DRAWN, f"{DRAWN}.T", {}, r"zipf: the targets have the shape \[8, 65\]"),
        (DRAWN, DRAWN.replace("rng", "np.random"), {}, "zipf: one seed gave different rounds"),
        (DRAWN, "np.ones((rounds, 8)), np.ones((rounds, 10, 8))", {}, "zipf: a distractor equals its round's target"),
        (
            "np.log2(shares)).sum()",
            "np.log2(shares))",
            {},
            "message_entropy: it returned ndarray: return one finite number",
        ),
        (DECODED, f"{DECODED}.tokens", {}, "top_five: it returned Tensor: return tokens, lengths"),
        (DECODED, DECODED.replace("=samples", "=2"), {}, r"top_five: the tokens have the shape \[2, 2, 10\]"),
        (DECODED, f"{DECODED}._replace(log_prob=torch.ones(2, 3))", {}, "top_five: a value is out of range: log_prob"),
        ("eos, seed):", "eos, seed, penalty):", {}, "top_five: .* missing a required .*'penalty'"),
        ("", "", {"decoder": {"top_p": 0.5}}, "top_five: it cannot be called with .*top_p"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_gets_one_line(lab, tmp_path, old, new, changes, message):
    module = lab(old, new)
    with pytest.raises(UserError) as caught:
        tried(module, tmp_path, **changes)
    assert re.match(f"{module}:{message}", str(caught.value))
    assert "\n" not in str(caught.value)


SPEAKER = """
from refgames.captioning.seats import Candidates


def parrot(picture, device):
    class Speaker:
        def propose(self, targets, decode, distractors):
            ones = np.ones((len(targets), 1))
            return Candidates([["a picture"]] * len(targets), lengths=ones, log_prob=-ones, entropy=ones)

    return Speaker()


def colour_listener("""


@pytest.mark.parametrize(
    ("seat", "name", "old", "new", "message"),
    [
        ("speaker", "parrot", "", "", None),
        ("speaker", "parrot", "log_prob=-ones", "log_prob=-ones[:, 0]", r"log_prob have the shape \[2\]"),
        ("speaker", "parrot", '"a picture"', "7", "each game should get an utterance, as text"),
        ("speaker", "colour_listener", "", "", "cannot take this seat: give it a method propose"),
        ("judge", "colour_listener", "", "", None),
        ("judge", "colour_listener", "(0, 2, 1)", "(0, 2, 1) * np.nan", "the scores should be finite"),
        ("listener", "colour_listener", "named @ colours.transpose(0, 2, 1)", "named", r"shape \[2, 3, 3\]"),
    ],
)
def test_a_seats_plug_in_is_tried(lab, tmp_path, seat, name, old, new, message):
    file = tmp_path / f"{(module := lab('def colour_listener(', SPEAKER))}.py"
    file.write_text(file.read_text().replace(old, new))
    job = plan_of(pragmatic={seat: {"model": f"{module}:{name}"}})["try_plug_ins"][""]
    with pytest.raises(UserError, match=message) if message else nullcontext():
        job.run(passed=tmp_path / "passed")
    assert (tmp_path / "passed").is_file() == (message is None)


def test_a_class_is_in_the_packs_layout_and_a_stock_module_in_it_is_refused(lab, tmp_path):
    tried(module := lab(), tmp_path, architectures=f"{module}:OneBack")
    with pytest.raises(UserError, match="OneBack is in the pack's layout: use the estimator gumbel"):
        tried(module, tmp_path, architectures=f"{module}:OneBack", agents={"estimator": "reinforce"})
    module = lab("OneStepCell(pack, 2 * attributes)", "nn.GRU(2 * attributes, pack.hidden)")
    with pytest.raises(UserError, match=r"sender\.meaning\.1\.weight_ih_l0 has no leading axis of runs.* plain agents"):
        tried(module, tmp_path, architectures=f"{module}:OneBack")


def test_a_plug_in_is_tried_with_each_of_its_settings_and_only_its_jobs_follow_them(lab, tmp_path):
    module = lab("repeat_chance, rng):", "repeat_chance, rng, exponent=1):\n    assert exponent < 3")
    tried(module, tmp_path, plug_ins={"zipf": {"exponent": [1, 2]}})
    for settings, message in (({"exponent": [1, 3]}, "AssertionError"), ({"exponnent": 1}, "argument 'exponnent'")):
        with pytest.raises(UserError, match=f"{module}:zipf: .*{message}"):
            tried(module, tmp_path, plug_ins={"zipf": settings})
    grid = {"architectures": "base", "repeat_chances": 0.5, "metrics": f"{module}:message_entropy"}
    jobs = plan_of(temporal=grid | {"plug_ins": {"message_entropy": {"base": [2, 10]}}})
    assert [len(jobs[step]) for step in ("evaluate_pack", "measure_pack")] == [1, 2]
    with pytest.raises(ValueError, match="uses no plug-in of that name: use one of message_entropy"):
        plan_of(temporal=grid | {"plug_ins": {"zipf": {"exponent": 2}}})


def test_a_seed_that_a_module_sets_does_not_reach_its_runs(lab):
    def pairs(seed):
        module = lab("class Sender", "torch.manual_seed(4)\nclass Sender")
        return PlainPack(f"{module}:gru_agents", [Run("", "", "", 0, seed)], Game(), Agents())

    first, second = pairs(0), pairs(1)
    assert not next(first.parameters()).equal(next(second.parameters()))


def test_own_distractors_are_kept_and_their_order_tells_nothing(lab):
    module = lab(DRAWN, "np.ones((rounds, 1)), np.tile([[2], [3]], (rounds, 1, 1))")
    rounds = draw_rounds(f"{module}:zipf", 6000, Game(attributes=1, values=3, distractors=2), 0, seed=0)
    assert (rounds.targets == 1).all()
    assert np.unique(rounds.candidates, axis=0, return_counts=True)[1] == pytest.approx([1000] * 6, rel=0.1)


def test_an_unknown_environment_is_an_error():
    with pytest.raises(UserError, match="'trg_harder' is no environment"):
        draw_rounds("trg_harder", 5, Game(), 0.5, seed=0)
