"""Whole-word masks and ERNIE 1.0: half a word gives the rest away, so whole masks teach more of the context.

A name has two tokens, and any of four cues in its sentence says which name it is. The first part is refuted
if a model that saw masks on single tokens finds half a name, with no cue, no easier than a whole name from
its cue. The second is refuted if whole masks do no better on whole names.
"""

import numpy as np

import claim
import tinyct
import toy
from claim import Gap

ENDINGS = "abcdefghijklmnopqrst"
WORDS = toy.groups(len(ENDINGS), 5)
STEMS, CUES = WORDS[:, 0], WORDS[:, 1:]
ARMS = {
    "Single tokens": {"objective": "bert"},
    "whole_words": {"objective": "bert", "whole_words": True},
    "ernie": {"objective": "ernie"},
}
GAPS = [
    Gap("Half hidden, no cue", "Single tokens", "Single tokens", 10, than="Whole hidden"),
    Gap("Whole hidden", "whole_words", "Single tokens", 5),
    Gap("Whole hidden", "ernie", "Single tokens", 5),
]


def sentence(rng, cue, name):
    return f"{toy.fillers(rng)} {cue} {toy.fillers(rng)} met {name} {toy.fillers(rng)} ."


def true_sentence(rng):
    n = rng.integers(len(STEMS))
    return sentence(rng, rng.choice(CUES[n]), f"{STEMS[n].title()}{ENDINGS[n]}")


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    # A vocabulary that has the stems and the endings, but no whole name.
    pieces = [" ".join([*WORDS.ravel(), *toy.FILLERS, "met", ".", f"x{ENDINGS}"])] * 5
    model = tinyct.train("bert", pieces, steps=0, seed=seed).model
    assert all(
        len(model.tokenizer.encode_without_special_tokens(stem + ending)) == 2
        for stem, ending in zip(STEMS, ENDINGS)
    )
    documents = [[true_sentence(rng), true_sentence(rng)] for _ in range(claim.sized(options, 4000))]
    as_if_new = {"model": model, "lr": 1e-3, "warmup": 0.1, "dropout": 0, "max_length": 20}
    claim.train(options, data=documents, seed=seed, steps=500, **as_if_new, **settings)

    def is_right(text, token):
        guess, _ = tinyct.tasks.fill_mask(model, text).candidates[0][0]
        return guess.removeprefix("##") == token

    half, whole = [], []
    for n in rng.integers(len(STEMS), size=claim.sized(options, 300)):
        half.append(is_right(sentence(rng, toy.fillers(rng), f"{STEMS[n]} [MASK]"), ENDINGS[n]))
        whole.append(is_right(sentence(rng, rng.choice(CUES[n]), "[MASK] [MASK]"), STEMS[n]))
    return {"Half hidden, no cue": 100 * np.mean(half), "Whole hidden": 100 * np.mean(whole)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
