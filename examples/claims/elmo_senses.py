"""ELMo: a word's vector follows its sense.

"bank" has two senses, each with twenty cues of its own. A probe learns to tell the sense from the vector of
"bank" beside ten of the cues, and is scored beside the other ten. The claim is refuted if ELMo's vector
serves no better than skip-gram's one vector, or than that of untrained LSTMs.
"""

import numpy as np

import claim
import toy
from verdict import CHANCE, Claim, Gap

CUES = toy.groups(2, 20)
ARMS = {
    "elmo": {"objective": "elmo", "steps": 400, "characters": False},
    "untrained": {"objective": "elmo", "steps": 0, "characters": False},
    "skipgram": {"objective": "skipgram", "steps": 200, "min_count": 1},
}
CHANCES = {"New cues": 50, "Known cues": 50}
CLAIMS = [
    Claim(
        "ELMo's vector of a word follows its sense",
        [Gap("New cues", "elmo", "untrained", 10), Gap("New cues", "elmo", "skipgram", 10)],
        positive_control=Gap("Known cues", "elmo", CHANCE, 20),
    ),
]


def sentence(rng, cues):
    """Return a sentence whose middle word is "bank"."""
    sides = [" ".join(rng.permutation([rng.choice(cues), *rng.choice(toy.FILLERS, 2)])) for _ in range(2)]
    return " bank ".join(sides)


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    documents = [[sentence(rng, CUES[n % 2])] for n in range(claim.sized(options, 4000))]
    model = claim.train(options, data=documents, seed=seed, **settings).model

    count = claim.sized(options, 400)
    texts = [sentence(rng, half[n % 2]) for half in (CUES[:, :10], CUES[:, 10:]) for n in range(count)]
    of_bank = np.array([x[len(x) // 2] for x in model.encode(texts, output_value="token_embeddings")])
    senses = [n % 2 for n in range(2 * count)]
    return {
        "New cues": toy.probe(of_bank, senses, count),
        "Known cues": toy.probe(of_bank[:count], senses[:count], count // 2),
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
