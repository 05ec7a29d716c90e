"""ERNIE with entities: their vectors bring facts that the text lacks.

Each person's vector holds where they live, and a sentence is only "someone" and that place. The saved model
is asked about people whom its text never mentions. The claim is refuted if it answers as well with the
vectors shuffled among the people.
"""

import tempfile
from pathlib import Path

import numpy as np

import claim
import tinyct
import toy
from verdict import Claim, Gap

(PLACES,) = toy.groups(1, 6)
KNOWN, UNSEEN = 400, 200  # people
ARMS = {"true vectors": False, "shuffled vectors": True}
CHANCES = {"Facts": 100 / len(PLACES)}
CLAIMS = [
    Claim(
        "Entities' vectors bring facts that the text lacks",
        [Gap("Facts", "true vectors", "shuffled vectors", 20)],
        positive_control=Gap(
            "Entities", "shuffled vectors", "shuffled vectors", 20, low_measure="Commonest entity"
        ),
    ),
]


def record(people, places):
    """A sentence on each of them."""
    sentences = [f"someone {place} . " for place in places]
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
    unseen = [record([person], PLACES[homes[[person]]]) for person in range(KNOWN, KNOWN + UNSEEN)]

    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "people.txt")
        table.write_text("".join(f"Q{n} {' '.join(map(str, vector))}\n" for n, vector in enumerate(vectors)))
        settings = {
            "lr": 3e-3,
            "mask_rate": 0.4,
            "dropout": 0,
            "vectors": table,
            "eval": unseen,
            "save_every": 500,
        }
        history = claim.train(options, "ernie-entities", records, seed, 500, **settings)
        history.model.save(f"{folder}/model")
        model = tinyct.Encoder.load(f"{folder}/model")

    right = []
    for person in range(KNOWN, KNOWN + claim.sized(options, UNSEEN)):
        guess, _ = tinyct.tasks.fill_mask(model, **record([person], ["[MASK]"])).candidates[0][0]
        right.append(guess == PLACES[homes[person]])
    return {
        "Facts": 100 * np.mean(right),
        "Entities": history[-1]["entity_accuracy"],
        "Commonest entity": history[-1]["entity_baseline_accuracy"],
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
