"""gensim opens the vectors that tinyct writes, and makes the same of them."""

import numpy as np
import pytest
from gensim.models import KeyedVectors

import tinyct
from helpers import CORPUS
from tinyct import tasks


def test_gensim_reads_the_same_vectors_neighbours_and_analogies(tmp_path):
    model = tinyct.train("skipgram", CORPUS * 20, min_count=1, subsample=0, dimensions=12, out=tmp_path).model
    theirs = KeyedVectors.load_word2vec_format(tmp_path / "vectors.txt")
    np.testing.assert_array_equal(
        theirs["dog"], model.transformer.tokens.weight.data[model.tokenizer.id_of("dog")]
    )
    for plus, minus in (["dog"], []), (["dog", "runs"], ["cat"]):
        got, want = (
            dict(x) for x in (tasks.nearest_words(model, plus, minus=minus), theirs.most_similar(plus, minus))
        )
        assert [*got] == [*want] and got == pytest.approx(want, abs=1e-5)

    rng, words = np.random.default_rng(0), [*theirs.index_to_key, "zebra"]
    rows = [" ".join(rng.choice(words, 4, replace=False)) for _ in range(400)]
    (tmp_path / "questions.txt").write_text("\n".join([": all", *rows]))
    accuracy = 100 * theirs.evaluate_word_analogies(tmp_path / "questions.txt")[0]
    assert tasks.evaluate_words(model, tmp_path / "questions.txt")["accuracy"] == pytest.approx(accuracy)
    pairs = ["\t".join([*row.split()[:2], str(n % 7 + 0.5)]) for n, row in enumerate(rows[:60])]
    (tmp_path / "pairs.tsv").write_text("\n".join(pairs))
    _, (spearman, _), unknown = theirs.evaluate_word_pairs(tmp_path / "pairs.tsv")
    expected = {"spearman": 100 * spearman, "coverage": 100 - unknown}
    assert tasks.evaluate_words(tmp_path / "vectors.txt", tmp_path / "pairs.tsv") == pytest.approx(
        expected, abs=0.2
    )
