"""ConSERT: spoiled views spread BERT's crowded vectors, and shuffling with feature cutoff is the best pair.

Every arm, the untuned one too, pools the last two layers. The claim is refuted if that pair does not score a
point more than shuffling alone, than unspoiled views and than the untuned model, or leaves the vectors as
crowded as they were.

`sentences` has one on each line, and `pairs` is scored pairs, such as wiki-sentences and STS-B's dev set:
docs/results.md says where to get them. The model is downloaded, which needs the extra `hub`.
"""

import claim
import on_sentences
from claim import Gap

BEST = "Shuffle and cutoff"
ARMS = {
    BEST: {"objective": "consert"},
    "Shuffle alone": {"objective": "consert", "views": "shuffle"},
    "Unspoiled": {"objective": "consert", "views": "none"},
    "Untuned": {"objective": "consert", "steps": 0},
}
GAPS = [Gap("Uniformity", "Untuned", BEST, 0.5)]
GAPS += [Gap("Spearman", BEST, control, 1) for control in ("Untuned", "Unspoiled", "Shuffle alone")]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__, **on_sentences.FLAGS), on_sentences.run, ARMS, GAPS)
