"""Transformer-XL: a memory reaches past the segment.

Each sentence is a segment. It has a cue, and the answer to the cue of the sentence before. The claim is
refuted if XLNet names that answer no better with a memory than without.
"""

import numpy as np

import claim
import tinyct
import toy
from tinyct.objectives import XLNet
from tinyct.objectives.pretraining.xlnet import two_streams
from verdict import CHANCE, Claim, Gap

CUES, ANSWERS = toy.groups(2, 6)
LENGTH = 5  # of a sentence
ARMS = {"memory": (LENGTH, False), "no memory": (0, False), "cue in segment": (0, True)}
CHANCES = {"Answers": 100 / len(CUES)}
CLAIMS = [
    Claim(
        "A memory reaches past the segment",
        [Gap("Answers", "memory", "no memory", 20)],
        positive_control=Gap("Answers", "cue in segment", CHANCE, 20),
        is_demonstration=True,
    ),
]


def document(rng, answers_own_cue):
    cues = rng.integers(len(CUES), size=8)
    answers = cues if answers_own_cue else np.roll(cues, 1)
    return [f"{cue} {toy.fillers(rng)} the {answer} ." for cue, answer in zip(CUES[cues], ANSWERS[answers])]


def run(options, arm, seed):
    memory, answers_own_cue = arm
    rng = np.random.default_rng(seed)
    documents = [document(rng, answers_own_cue) for _ in range(claim.sized(options, 1500))]
    objective = XLNet(memory=memory)
    tokenizer = claim.train(
        options, objective, documents, seed, 800, max_length=LENGTH + 2, dropout=0
    ).model.tokenizer

    samples = []
    for _ in range(claim.sized(options, 400)):
        before, text, *_ = document(rng, answers_own_cue)
        ids = np.array(tokenizer.encode(text))
        remembered = np.array(tokenizer.encode_without_special_tokens(before)[:memory], int)
        samples.append(two_streams(ids, np.array([4]), remembered, tokenizer.mask_id))  # [CLS] is token 0
    with tinyct.no_grad():
        logits, answers = objective.predict(samples)["permuted"]
    return {"Answers": 100 * np.mean(logits.data.argmax(axis=1) == answers)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
