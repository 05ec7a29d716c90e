"""ERNIE with entities: their vectors bring facts that the text lacks.

Each person's vector holds where they live, and the text calls them all "someone". The saved model is asked
about people whom its text never mentions. The claim is refuted if it answers as well with the vectors
shuffled among the people.
"""

import tempfile
from pathlib import Path

import numpy as np

import claim
import tinyct
import toy
from claim import Gap

(PLACES,) = toy.groups(1, 6)
KNOWN, UNSEEN = 400, 200  # people
ARMS = {"True vectors": False, "Vectors shuffled": True}
GAPS = [Gap("Facts", "True vectors", "Vectors shuffled", 20)]


def record(people, places):
    """A sentence on each of them."""
    sentences = [f"someone lives in {place} . " for place in places]
    starts = np.cumsum([0, *map(len, sentences)]).tolist()
    spans = [[at, at + len("someone"), f"Q{person}"] for at, person in zip(starts, people)]
    return {"text": "".join(sentences).strip(), "entities": spans}


def run(options, is_shuffled, seed):
    rng = np.random.default_rng(seed)
    homes = rng.integers(len(PLACES), size=KNOWN + UNSEEN)
    vectors = rng.normal(0, 1, (len(PLACES), 16))[homes] + rng.normal(0, 0.5, (len(homes), 16))
    if is_shuffled:
        vectors = rng.permutation(vectors)
    pairs = rng.integers(KNOWN, size=(claim.sized(options, 3000), 2))
    records = [record(people, PLACES[homes[people]]) for people in pairs]

    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "people.txt")
        table.write_text("".join(f"Q{n} {' '.join(map(str, vector))}\n" for n, vector in enumerate(vectors)))
        # With two layers, an entity would join its token only after the last attention, and reach no other.
        settings = {"size": "small", "batch_size": 16, "mask_rate": 0.3, "dropout": 0, "vectors": table}
        claim.train(options, "ernie-entities", records, seed, 400, **settings).model.save(f"{folder}/model")
        model = tinyct.Encoder.load(f"{folder}/model")

    right = []
    for person in range(KNOWN, KNOWN + claim.sized(options, UNSEEN)):
        guess, _ = tinyct.tasks.fill_mask(model, **record([person], ["[MASK]"])).candidates[0][0]
        right.append(guess == PLACES[homes[person]])
    return {"Facts": 100 * np.mean(right)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
