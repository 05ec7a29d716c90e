"""BERT: both sides tell more than the left.

An animal decides a sound, and stands before it or after it. The claim is refuted if BERT names the hidden
sound no better than GPT where the animal comes after, or no better than it does with a random animal in its
place.
"""

import numpy as np

import claim
import toy
from tinyct import tasks
from verdict import CHANCE, Claim, Gap

SOUNDS = {"dog": "bark", "cat": "mew", "cow": "moo", "owl": "hoot", "bee": "buzz", "lion": "roar"}
ARMS = {"bert": ("bert", False), "gpt": ("gpt", False), "random cue": ("bert", True)}
CHANCES = dict.fromkeys(["Cue before", "Cue after"], 100 / len(SOUNDS))
CLAIMS = [
    Claim(
        "BERT reads a cue to the right, which GPT cannot see",
        [Gap("Cue after", "bert", "gpt", 20), Gap("Cue after", "bert", "random cue", 20)],
        positive_control=Gap("Cue before", "gpt", CHANCE, 20),
        is_demonstration=True,
    ),
]


def around(rng, animal, is_after):
    """The text to the left of the sound, and that to its right."""
    cue, other = f"{toy.fillers(rng)} {animal} {toy.fillers(rng)}", toy.fillers(rng)
    left, right = (other, cue) if is_after else (cue, other)
    return f"{left} the", f"{right} ."


def sentence(rng):
    animal = rng.choice([*SOUNDS])
    left, right = around(rng, animal, is_after=rng.random() < 0.5)
    return f"{left} {SOUNDS[animal]} {right}"


def run(options, arm, seed):
    objective, is_noise = arm
    rng = np.random.default_rng(seed)
    documents = [[sentence(rng), sentence(rng)] for _ in range(claim.sized(options, 4000))]
    model = claim.train(options, objective, documents, seed, 400, max_length=20, dropout=0).model

    def is_right(is_after):
        animal, random_animal = rng.choice([*SOUNDS], 2)
        left, right = around(rng, random_animal if is_noise else animal, is_after)
        if objective == "gpt":
            guess = tasks.generate(model, left, max_tokens=1, greedy=True).strip()
        else:
            guess, _ = tasks.fill_mask(model, f"{left} [MASK] {right}").candidates[0][0]
        return guess == SOUNDS[animal]

    count = claim.sized(options, 300)
    places = {"Cue before": False, "Cue after": True}
    return {name: 100 * np.mean([is_right(place) for _ in range(count)]) for name, place in places.items()}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
