"""Whole-word masks and ERNIE 1.0: half a word gives the rest away, so whole masks teach more of the context.

A name has two tokens, and any of twelve cues before it says which name it is. With masks on single
tokens, a model can find half a name from the other half, with no cue. The claim is refuted if whole masks do
no better on whole names. 30% of the tokens are masked, so that a whole name often fits the budget.
"""

from dataclasses import dataclass

import numpy as np

import claim
import tinyct
import toy
from tinyct.objectives import BERT
from verdict import CHANCE, Claim, Gap

ENDINGS = "abcdefghijklmnopqrst"
WORDS = toy.groups(len(ENDINGS), 13)
STEMS, CUES = WORDS[:, 0], WORDS[:, 1:]


@dataclass(eq=False)
class MaskNames(BERT):
    """The positive control: it masks every name whole, and nothing else."""

    def setup(self, context):
        super().setup(context)
        tokenize = self.encoder.tokenizer.encode_without_special_tokens
        of_names = [token for stem, ending in zip(STEMS, ENDINGS) for token in tokenize(stem + ending)]
        self.masker.single_tokens = lambda tokens, rng: np.isin(tokens["id"], of_names)


ARMS = {
    "tokens": {"objective": "bert"},
    "whole words": {"objective": "bert", "whole_words": True},
    "ernie": {"objective": "ernie"},
    "names always": {"objective": MaskNames},
}
POSITIVE_CONTROL = Gap("Whole hidden", "names always", CHANCE, 20)
CHANCES = dict.fromkeys(["Half hidden", "Whole hidden"], 100 / len(STEMS))
CLAIMS = [
    Claim(
        "Half a word gives the rest away",
        [Gap("Half hidden", "tokens", CHANCE, 10)],
        POSITIVE_CONTROL,
        is_demonstration=True,
    ),
    Claim(
        "Whole-word masks teach more of the context",
        [Gap("Whole hidden", "whole words", "tokens", 5)],
        POSITIVE_CONTROL,
    ),
    Claim(
        "ERNIE's masks teach more of the context",
        [Gap("Whole hidden", "ernie", "tokens", 5)],
        POSITIVE_CONTROL,
    ),
]


def sentence(rng, cue, name):
    return f"{toy.fillers(rng)} met {cue} {name} {toy.fillers(rng)} ."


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
    as_if_new = {"model": model, "lr": 1e-3, "warmup": 0.1, "dropout": 0, "max_length": 20, "mask_rate": 0.3}
    claim.train(options, data=documents, seed=seed, steps=400, **as_if_new, **settings)

    def is_right(text, token):
        guess, _ = tinyct.tasks.fill_mask(model, text).candidates[0][0]
        return guess.removeprefix("##") == token

    half, whole = [], []
    for n in rng.integers(len(STEMS), size=claim.sized(options, 300)):
        half.append(is_right(sentence(rng, toy.fillers(rng), f"{STEMS[n]} [MASK]"), ENDINGS[n]))
        whole.append(is_right(sentence(rng, rng.choice(CUES[n]), "[MASK] [MASK]"), STEMS[n]))
    return {"Half hidden": 100 * np.mean(half), "Whole hidden": 100 * np.mean(whole)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
