"""A local model as the listener of a game of 24 trials, against transformers' `generate` on the whole prompt."""

import time
from functools import partial
from pathlib import Path
from random import Random

import torch

from refgames.captioning import Picture, Player, play
from refgames.captioning.corpus.scenes import scene
from refgames.captioning.repeated.loop import Recording, Trial

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
NAMES = ["0", "1", "2", "3"]
SAID = ["the one with a red circle at the top", "two blue shapes", "a small green square on the left", "triangles"]


def main() -> None:
    torch.set_num_threads(1)
    order = [(lap, name) for lap in range(1, 7) for name in Random(lap).sample(NAMES, 4)]
    trials = [Trial(lap, NAMES, name, SAID[int(name)]) for lap, name in order]
    game = Recording([trials], {name: Picture(partial(scene, name)) for name in NAMES}, [])
    ours, theirs = (Player(model=MODEL).load(Path("cache")) for _ in range(2))
    del theirs.model.base_model.get_image_features  # which leaves the model as transformers made it
    options = {"max_new_tokens": 1, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    theirs.read = lambda messages: theirs.model.generate(**theirs.whole(messages), **options).logits[0][0]
    seconds, choices = [], []
    for listener in (ours, theirs):
        start = time.process_time()
        choices.append(play(game, listener=listener)["choice"].tolist())
        seconds.append(time.process_time() - start)
    assert choices[0] == choices[1]
    print(f"A listener's game takes {seconds[0]:.1f} s, and {seconds[1] / seconds[0]:.1f} times that with `generate`.")


if __name__ == "__main__":
    main()
