"""ConSERT: corrupted views spread BERT's crowded vectors, and shuffling with feature cutoff is the best pair.

Every arm, the untuned one too, pools the last two layers. The claim is refuted if that pair does not score a
point more than shuffling alone, than equal views and than the untuned model, or leaves the vectors as
crowded as they were.

`sentences` has one on each line, and `pairs` is scored pairs, such as wiki-sentences and STS-B's dev set:
bench/README.md says where to get them. The model is downloaded, which needs the extra `hub`.
"""

import claim
import on_sentences
from verdict import Claim, Gap

BEST = "consert"
ARMS = {
    BEST: {"objective": "consert"},
    "shuffle": {"objective": "consert", "views": "shuffle"},
    "equal views": {"objective": "consert", "views": "none"},
    "untuned": {"objective": "consert", "steps": 0},
    "supervised": on_sentences.SUPERVISED,
}
POSITIVE_CONTROL = Gap("Spearman", "supervised", "untuned", 1)
CHANCES = {"Spearman": 0}
CLAIMS = [
    Claim(
        "ConSERT's views spread crowded vectors, for BERT-tiny on STS-B",
        [
            Gap("Uniformity", "untuned", BEST, 0.5),
            Gap("Spearman", BEST, "untuned", 1),
            Gap("Spearman", BEST, "equal views", 1),
        ],
        POSITIVE_CONTROL,
    ),
    Claim(
        "Shuffling with feature cutoff is the best pair",
        [Gap("Spearman", BEST, "shuffle", 1)],
        POSITIVE_CONTROL,
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__, **on_sentences.FLAGS), on_sentences.run, ARMS, CLAIMS, CHANCES)
