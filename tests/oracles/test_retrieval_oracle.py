"""Search and its evaluation against sentence-transformers, and on a real BEIR folder."""

import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import evaluation

from helpers import SCORED, TEXTS, tiny_encoder
from tinyct import Index, tasks
from tinyct.cli import main
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES


def test_minilm_on_cranfield(data, capsys):
    if not (data / "cranfield").is_dir():
        pytest.skip("no cranfield among the data sets")
    model = "sentence-transformers/all-MiniLM-L6-v2"
    assert main(["eval", "retrieval", model, str(data / "cranfield"), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["queries"], scores["documents"]) == (75, 1400)
    assert scores["ndcg@10"] == pytest.approx(43.4, abs=0.05)  # with truncation in place of passages, 43.3


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_a_stated_measure_and_an_empty_document_prompt(similarity, tmp_path):
    ours = tiny_encoder()
    ours.similarity_fn_name = similarity
    ours.prompts = {"query": "the dog ", "document": ""}
    ours.default_prompt_name = "query"
    ours.save(tmp_path)
    theirs = SentenceTransformer(str(tmp_path), device="cpu")
    queries = [text.rstrip(".") for text in TEXTS[::-1]]

    index = Index(ours)
    index.add(TEXTS)
    scores = [[hit.score for hit in sorted(hits)] for hits in index.search(queries, top=12)]
    expected = theirs.similarity(theirs.encode_query(queries), theirs.encode_document(TEXTS))
    np.testing.assert_allclose(scores, expected, rtol=1e-4)

    retrieval = evaluation.InformationRetrievalEvaluator(
        dict(enumerate(queries)), dict(enumerate(TEXTS)), {n: {n} for n in range(12)}
    )(theirs)
    found = tasks.evaluate_retrieval(ours, zip(queries, TEXTS))
    for name in "recall@1", "recall@10", "mrr@10", "ndcg@10":
        assert found[name] == pytest.approx(100 * retrieval[f"{similarity}_{name}"])

    sts = evaluation.EmbeddingSimilarityEvaluator(*map(list, zip(*SCORED)))(theirs)
    assert tasks.evaluate_sts(ours, SCORED)["spearman"] == pytest.approx(100 * sts[f"spearman_{similarity}"])
