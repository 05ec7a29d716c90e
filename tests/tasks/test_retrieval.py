import gzip
import json
import math

import numpy as np
import pytest

from helpers import SCORED, TEXTS, tiny_encoder
from tinyct import TinyctError, TinyctWarning, tasks
from tinyct.data.beir import read_beir
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.tasks.evaluation.metrics import spearman

DOCUMENTS = [{"_id": f"d{n}", "title": "", "text": text} for n, text in enumerate(TEXTS)]
QUERIES = [{"_id": f"q{n}", "text": text} for n, text in enumerate(TEXTS)]  # qN ranks dN first


@pytest.fixture(scope="module")
def encoder():
    return tiny_encoder()


@pytest.fixture
def beir(tmp_path):
    def write(qrels, documents=DOCUMENTS, queries=QUERIES, split="test", suffix=""):
        (tmp_path / "qrels").mkdir(exist_ok=True)
        files = {
            "corpus.jsonl": map(json.dumps, documents),
            "queries.jsonl": map(json.dumps, queries),
            f"qrels/{split}.tsv": [row.replace(" ", "\t") for row in ["query-id corpus-id score", *qrels]],
        }
        for name, lines in files.items():
            with (gzip.open if suffix else open)(tmp_path / (name + suffix), "wt") as file:
                file.writelines(line + "\n" for line in lines)
        return tmp_path

    return write


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_beir_folder_is_read_with_titles_and_with_ids_as_strings(beir, suffix):
    documents = [
        {"_id": "1", "title": "Owls", "text": "They hunt.", "metadata": {"year": 1}},
        {"_id": "01", "title": "", "text": "No title."},
        {"_id": "1.0", "title": "No text", "text": ""},
        {"_id": 7, "title": None, "text": ""},
        {"_id": "8", "text": "No key."},
    ]
    queries = [{"_id": "1", "text": "Who hunts?"}, {"_id": "2", "text": "Not judged."}]
    read = read_beir(beir(["1 01 2", "1 1.0 0", "1 7 -1"], documents, queries, "dev", suffix), "dev")
    assert {id: document.text for id, document in read.documents.items()} == {
        "1": "Owls They hunt.",
        "01": "No title.",
        "1.0": "No text",
        "7": "",
        "8": "No key.",
    }
    assert read.queries == {"1": "Who hunts?"}
    assert read.qrels == {"1": {"01": 2, "1.0": 0, "7": -1}}


def test_relevance_is_graded_and_a_query_with_nothing_relevant_scores_zero(encoder, beir):
    folder = beir(["q0 d0 1", "q0 d5 3", "q1 d1 -1", "q1 d2 0"])
    with pytest.warns(TinyctWarning, match="1 of 2 queries have no relevant document"):
        scores = tasks.evaluate_retrieval(encoder, folder, top=1)
    assert scores == pytest.approx(
        {"recall@1": 25, "mrr@1": 50, "ndcg@1": 50 / 3, "queries": 2, "documents": 12}
    )


def test_an_unknown_document_is_never_found_and_an_unknown_query_is_skipped(encoder, beir):
    with pytest.warns(TinyctWarning) as caught:
        scores = tasks.evaluate_retrieval(encoder, beir(["q0 d0 1", "q0 gone 1", "who d0 1"], DOCUMENTS[:1]))
    assert "'who'" in str(caught[0].message) and "'gone'" in str(caught[1].message)
    assert (scores["queries"], scores["recall@10"]) == (1, 50)
    assert scores["ndcg@10"] == pytest.approx(100 / (1 + 1 / math.log2(3)))


def test_of_repeats_the_last_is_used(beir):
    folder = beir(["q0 d0 2", "q0 d0 1"], [*DOCUMENTS, {"_id": "d0", "title": "", "text": "The last one."}])
    with pytest.warns(TinyctWarning, match="two relevances"), pytest.warns(TinyctWarning, match="repeated"):
        read = read_beir(folder)
    assert (read.qrels, read.documents["d0"].text) == ({"q0": {"d0": 1}}, "The last one.")


@pytest.mark.parametrize(
    "twin, relevant, mrr",
    [
        ("a", "d0", 100),  # a tie goes to the greater id
        ("z", "d0", 50),
        ("q0", "d0", 100),  # the query itself is left out
        ("q0", "q0", 100),  # but not if it is the answer
    ],
)
def test_equal_texts_are_told_apart_by_their_ids(encoder, beir, twin, relevant, mrr):
    folder = beir([f"q0 {relevant} 1"], [*DOCUMENTS, {**DOCUMENTS[0], "_id": twin}])
    scores = tasks.evaluate_retrieval(encoder, folder)
    assert (scores["mrr@10"], scores["documents"]) == (mrr, 13)


@pytest.mark.parametrize(
    "qrels, options, cause",
    [
        (["q0 d0 1"], {"split": "dev"}, "no split 'dev': give --split one of test"),
        (["q0 d0 1"], {"column": "text"}, "--column says how to read a file"),
        (["d0 q0 1"], {}, "queries.jsonl lacks 1 of the 1 ids"),
        (["q0 0 1"], {}, "corpus.jsonl lacks 1 of the 1 ids"),
        (["q0 d0 0"], {}, "no query has a relevant document"),
        (["q0 d0 1", "q0 d1 high"], {}, "line 3"),
    ],
)
def test_a_mistake_in_a_beir_folder_is_named(encoder, beir, qrels, options, cause):
    with pytest.raises(TinyctError, match=cause):
        tasks.evaluate_retrieval(encoder, beir(qrels), **options)


def test_other_data_is_no_beir_folder(encoder, tmp_path):
    with pytest.raises(TinyctError, match=r"not a BEIR folder: it has no corpus\.jsonl"):
        tasks.evaluate_retrieval(encoder, tmp_path)
    with pytest.raises(TinyctError, match="--split"):
        tasks.evaluate_retrieval(encoder, SCORED, split="test")


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_retrieval_uses_the_stated_measure_and_the_given_prompts(similarity):
    encoder = tiny_encoder()
    encoder.similarity_fn_name = similarity
    encoder.prompts = {"query": "horse ", "document": "apple "}
    queries = [text.rstrip(".") for text in TEXTS[::-1]]
    scores = encoder.similarity(encoder.encode(queries, prompt="the dog "), encoder.encode(TEXTS))
    ranks = (scores >= scores.diagonal()[:, None]).sum(axis=1)
    prompts = {"query_prompt": "the dog ", "document_prompt": ""}
    found = tasks.evaluate_retrieval(encoder, zip(queries, TEXTS), top=12, **prompts)
    assert found["mrr@12"] == pytest.approx(100 * np.mean(1 / ranks))


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_sts_uses_the_stated_measure_and_its_geometry_stays_on_the_sphere(encoder, similarity):
    stating = tiny_encoder()
    stating.similarity_fn_name = similarity
    first, second, gold = zip(*SCORED)
    predicted = stating.similarity(stating.encode(first), stating.encode(second)).diagonal()
    expected = tasks.evaluate_sts(encoder, SCORED) | {"spearman": 100 * spearman(predicted, np.array(gold))}
    assert tasks.evaluate_sts(stating, SCORED) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "name, content",
    [
        ("test.tsv", "100\t0\t4\t1\n101\t0\t5\t1\n"),
        ("test.tsv", "100 0 4 1\n101 Q0  5 1\n"),
        ("test.tsv", "100\t0 4 1\n101\t0 5 1\n"),
        ("test.tsv", "100\t4\t1\n101\t5\t1\n"),
        ("test.tsv", "corpus-id\tscore\tquery-id\n4\t1\t100\n5\t1\t101\n"),
        ("test.tsv", "query_id,iteration,doc_id,relevance\n100,0,4,1\n101,0,5,1\n"),
        (
            "test.jsonl",
            '{"corpus-id": 4, "query-id": 100, "score": 1}\n{"corpus-id": 5, "query-id": 101, "score": 1}',
        ),
    ],
)
def test_qrels_are_read_by_shape_and_by_name(encoder, beir, name, content):
    documents = [{"_id": str(n), "text": text} for n, text in enumerate(TEXTS)]
    folder = beir([], documents, [{"_id": str(96 + n), "text": TEXTS[n]} for n in (4, 5)], split="dev")
    (folder / "qrels" / name).write_text(content)
    assert read_beir(folder).qrels == {"100": {"4": 1}, "101": {"5": 1}}
    assert tasks.evaluate_retrieval(encoder, folder)["ndcg@10"] == 100


def test_a_corpus_is_searched_too(encoder):
    pairs = [(text + " then", text) for text in TEXTS[:4]]
    assert tasks.evaluate_retrieval(encoder, pairs)["documents"] == 4
    assert (
        tasks.evaluate_retrieval(encoder, pairs, corpus=[text.upper() for text in TEXTS])["documents"] == 12
    )
