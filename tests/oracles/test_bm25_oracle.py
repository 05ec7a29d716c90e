"""BM25 gives the scores of bm25s, on the same terms."""

import bm25s
import numpy as np

from helpers import TEXTS
from tinyct.tasks.search.bm25 import BM25, terms_of


def test_the_scores_are_those_of_bm25s():
    passages = [terms_of(text) for text in [*TEXTS, " ".join(TEXTS), "小狗 ERR-42"]]
    theirs = bm25s.BM25()
    theirs.index(passages, show_progress=False)
    ours = BM25.of(passages)
    for query in [*passages, ["the", "the", "unheard"]]:
        np.testing.assert_allclose(ours.scores(query, len(passages)), theirs.get_scores(query), rtol=1e-5)
