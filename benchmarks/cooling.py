"""Finds `cooled_temperature`, at which `reduced`'s samples are as diverse as the thesis's.

It looks at diversity alone, on test images of Flickr8k, which no game uses. Run it once the speakers are trained.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from refgames.captioning.agents import Speaker
from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.features import Encoder
from refgames.captioning.models import model_folder
from refgames.captioning.seating import LstmSpeaker
from refgames.captioning.vocabulary import Vocabulary
from refgames.decoding.sampling import multinomial
from refgames.metrics.diversity import distinct_ngrams, words
from refgames.studies.pragmatic.published import published
from refgames.studies.pragmatic.settings import Pragmatic

WORK, FLICKR = Path("results/reduced/work"), Path("data/flickr8k")
IMAGES, TEMPERATURES, SIZES = 200, [0.4, 0.45, 0.5, 0.55, 0.6], [5, 10, 25]

settings = Pragmatic()
encoder = Encoder(model_folder(settings.images.encoder, Path("cache")), settings.images.size, settings.images.crop_pct)
with ImageFolder(FLICKR / "images") as folder:
    features = encoder.features((FLICKR / "Flickr_8k.testImages.txt").read_text().split()[:IMAGES], folder.load)
vocabulary = Vocabulary.load(WORK / "tokenizer.json", WORK / "captions.safetensors")

rows = []
for weights in sorted(WORK.glob("agents/*/speaker.safetensors")):
    speaker = LstmSpeaker(Speaker.load(weights, "cpu"), vocabulary, features)
    for temperature in TEMPERATURES:
        decode = partial(multinomial, samples=max(SIZES), max_length=settings.max_length, temperature=temperature)
        for texts in speaker.propose(np.arange(IMAGES), decode).texts:
            said = [words(text) for text in texts]
            rows += [(temperature, size, distinct_ngrams(said[:size], 2)[1]) for size in SIZES]

table = pd.DataFrame(rows, columns=["temperature", "B", "bigrams"]).pivot_table("bigrams", "temperature", "B")
theirs = np.mean([float(row["distinct_2"]) for (_, cell), row in published().items() if cell.decoder == "multinomial"])
print(table.assign(mean=table.mean(axis=1)).round(3))
print(f"The thesis has {theirs:.3f}, and the nearest temperature is {(table.mean(axis=1) - theirs).abs().idxmin()}.")
