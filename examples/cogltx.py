"""CogLTX labels a text that is too long to read: a judge picks a few blocks, and a reasoner reads only those.

One sentence decides each label here, and it is planted past the length limit. Nothing marks it.
"""

import numpy as np

from common import picture, read_texts, split, start, train
from tinyct import tasks

options = start(__doc__)
CLUES = {"yes": "The committee approved the plan.", "no": "The committee rejected the plan."}
fillers, rng = (
    [" ".join(text.split()[:8]).rstrip(".") + "." for text in read_texts(options)],
    np.random.default_rng(0),
)


def document(label: str) -> tuple[str, str]:
    sentences = [fillers[n] for n in rng.integers(len(fillers), size=20)]
    sentences.insert(rng.integers(10, 21), CLUES[label])
    return " ".join(sentences), label


known, held_out = split([document(label) for label in [*CLUES] * (10 if options.quick else 300)])
RUNS = {"Untrained": ("cogltx", 0), "The start alone": ("classify", 300), "CogLTX": ("cogltx", 300)}
for name, (objective, steps) in RUNS.items():
    model = train(options, objective, known, steps, batch_size=8, max_length=64, vocab_size=2000).model
    print(f"{name}: {tasks.evaluate_classifier(model, held_out)['accuracy']:.0f}% right")

text, label = held_out[0]
(found,) = tasks.predict(model, [text])
print(f"The label is {label}, and it says {found.label}, from these blocks:")
with picture(options, "cogltx", (8, 2.5)) as axes:
    for block in found.blocks:
        print(f"  {block.score:.2f}  {block.text}")
        axes.bar(block.start, block.score, block.end - block.start, align="edge", color="C0", edgecolor="w")
    axes.axvline(text.index(CLUES[label]) + 15, color="C1", label="the planted sentence")
    axes.set(
        xlim=(0, len(text)), xlabel="Character", ylabel="The judge's score", title="The blocks that were read"
    )
    axes.legend()
