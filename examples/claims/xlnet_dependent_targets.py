"""XLNet: hidden tokens depend on each other, and predicting them in turn can show it.

"new york" and "san diego" are equally common. With both words hidden, how often would a draw give a true
name? BERT draws both from one pass, and should say "new diego" or "san york" half the time. The claim is
refuted if XLNet does no better.
"""

import numpy as np

import claim
import tinyct
import toy
from tinyct.objectives import XLNet
from tinyct.objectives.pretraining.xlnet import two_streams
from verdict import CHANCE, Claim, Gap

NAMES = ("new", "york"), ("san", "diego")
ARMS = {"xlnet": "xlnet", "bert": "bert"}
CHANCES = {"True names": 0}
CLAIMS = [
    Claim(
        "XLNet's targets depend on each other",
        [Gap("True names", "xlnet", "bert", 20)],
        positive_control=Gap("True names", "bert", CHANCE, 20),
    ),
]


def sentence(rng, name=None):
    name = name or NAMES[rng.integers(2)]
    return f"{toy.fillers(rng, 2)} to {' '.join(name)} {toy.fillers(rng)} ."


def in_turn(objective, text, name):
    """p(first | context) p(second | context, first)."""
    tokenizer = objective.encoder.tokenizer
    ids = np.array(tokenizer.encode(text))
    order = np.flatnonzero(ids == tokenizer.id_of("to"))[0] + np.array([1, 2])
    sample = two_streams(ids, order, memory=np.arange(0), blank=tokenizer.mask_id)
    with tinyct.no_grad():
        logits, answers = objective.predict([sample])["permuted"]
        return tinyct.nn.softmax(logits).data[[0, 1], answers].prod()


def at_once(model, text, name):
    """p(first | context) p(second | context)."""
    blanks = tinyct.tasks.fill_mask(
        model, text.replace(" ".join(name), "[MASK] [MASK]", 1), top=10
    ).candidates
    return np.prod([dict(candidates).get(word, 0) for candidates, word in zip(blanks, name)])


def run(options, arm, seed):
    rng = np.random.default_rng(seed)
    documents = [[sentence(rng), sentence(rng)] for _ in range(claim.sized(options, 4000))]
    objective = XLNet(memory=0) if arm == "xlnet" else arm
    model = claim.train(options, objective, documents, seed, 300, max_length=20, dropout=0).model
    shares = []
    for _ in range(claim.sized(options, 50)):
        text = f"{sentence(rng, ['{}'])} {sentence(rng)}"
        texts = [(text.format(" ".join(name)), name) for name in NAMES]
        shares.append(sum(in_turn(objective, *x) if arm == "xlnet" else at_once(model, *x) for x in texts))
    return {"True names": 100 * np.mean(shares)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
