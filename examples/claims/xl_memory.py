"""Transformer-XL: a memory reaches past the segment.

Each sentence is a segment. It has a cue, and the answer to the cue of the sentence before. The claim is
refuted if XLNet names that answer no better with a memory than without.
"""

import numpy as np

import claim
import tinyct
import toy
from claim import Gap
from tinyct.objectives import XLNet
from tinyct.objectives.pretraining.xlnet import two_streams

CUES, ANSWERS = toy.groups(2, 6)
LENGTH = 5  # of a sentence
ARMS = {"A memory of one segment": LENGTH, "memory=0": 0}
GAPS = [Gap("Answers", "A memory of one segment", "memory=0", 20)]


def document(rng):
    n = rng.integers(len(CUES), size=9)
    return [f"{CUES[own]} {toy.fillers(rng)} the {ANSWERS[last]} ." for last, own in zip(n, n[1:])]


def run(options, memory, seed):
    rng = np.random.default_rng(seed)
    documents = [document(rng) for _ in range(claim.sized(options, 1500))]
    objective = XLNet(memory=memory)
    tokenizer = claim.train(
        options, objective, documents, seed, 500, max_length=LENGTH + 2, dropout=0
    ).model.tokenizer

    samples = []
    for _ in range(claim.sized(options, 400)):
        before, text, *_ = document(rng)
        ids = np.array(tokenizer.encode(text))
        remembered = np.array(tokenizer.encode_without_special_tokens(before)[:memory], int)
        samples.append(two_streams(ids, np.array([4]), remembered, tokenizer.mask_id))  # [CLS] is token 0
    with tinyct.no_grad():
        logits, answers = objective.predict(samples)["permuted"]
    return {"Answers": 100 * np.mean(logits.data.argmax(axis=1) == answers)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
