"""`train retrieval`: what it reads, which queries and negatives it makes, and the model that it leaves."""

import itertools
import json

import numpy as np
import pytest

from helpers import TEXTS, WHAT, WHO, assert_gradient_through_all, set_up, tiny_encoder
from tinyct import Encoder, Tensor, TinyctError, TinyctWarning, tasks, train
from tinyct.autograd.noise import fold
from tinyct.data.made_up import make_up_queries
from tinyct.data.queries import Query, QueryDataset
from tinyct.objectives.mining import hardest
from tinyct.objectives.topics import topic_layer, unit

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")

JUDGED = [("who sleeps", TEXTS[0], 1), ("who sleeps", TEXTS[1], 0), ("who runs home", TEXTS[4], 2)]
LISTED = [("who sleeps", [TEXTS[0]], [TEXTS[1]]), ("who runs home", [TEXTS[4]], [])]
PAIRS = [(f"{a} {b} {n}", f"{b} then {a} {n}.") for a, b, n in itertools.product(WHO, WHAT, range(25))]


def articles(count):
    sentences = ["The old grey horse sleeps under tree {0} today.", "My neighbour eats apple {0} at home."]
    return [{"title": f"the dog {n}", "text": " ".join(sentences).format(n)} for n in range(count)]


def dataset(data, corpus=None, made_up=None, **reading):
    return QueryDataset(data, reading, corpus, made_up)


def write(path, rows):
    lines = (json.dumps(row) if isinstance(row, dict) else "\t".join(map(str, row)) for row in rows)
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def beir(folder, splits):
    write(folder / "corpus.jsonl", [{"_id": f"d{n}", **row} for n, row in enumerate(articles(6))])
    write(folder / "queries.jsonl", [{"_id": f"q{n}", "text": f"which dog {n}"} for n in range(6)])
    for split, numbers in splits.items():
        rows = [("query-id", "corpus-id", "score"), *((f"q{n}", f"d{n}", 1) for n in numbers)]
        write(folder / "qrels" / f"{split}.tsv", rows)
    return folder


def test_every_form_of_judged_rows_gives_the_same_queries(tmp_path):
    records = [dict(zip(("query", "pos", "neg"), row)) for row in LISTED]
    odd_names = write(tmp_path / "odd.tsv", [("text", "sentence", "score"), *JUDGED])
    found = [
        dataset(JUDGED),
        dataset(LISTED),
        dataset(records),
        dataset(write(tmp_path / "lists.jsonl", records)),
        dataset(write(tmp_path / "named.tsv", [("question", "sentence", "label"), *JUDGED])),
        dataset(write(tmp_path / "bare.tsv", JUDGED)),
        dataset(odd_names, column=["1", "2"]),  # the relevance is not overlooked
        dataset(odd_names, column=["1", "2", "3"]),  # nor taken for a negative
    ]
    for each in found:
        assert each.documents == [TEXTS[0], TEXTS[1], TEXTS[4]]
        assert each.examples == [Query("who sleeps", (0,), (1,)), Query("who runs home", (2,))]


def test_a_third_column_of_text_is_a_negative(tmp_path):
    path = write(tmp_path / "rows.tsv", [("text", "b", "c"), TEXTS[:3], TEXTS[3:6]])
    assert dataset(path, column=["1", "2", "3"]).examples[1] == Query(TEXTS[3], (2,), (3,))


def test_pairs_in_a_text_file_are_not_taken_for_documents(tmp_path):
    path = write(tmp_path / "pairs.txt", zip(TEXTS, TEXTS[1:]))
    with pytest.raises(TinyctError, match="every line holds a tab"):
        dataset(path)
    assert dataset(path, format="tsv").examples[0] == Query(TEXTS[0], (0,))


def test_a_beir_folder_trains_on_train_and_is_scored_on_dev_but_never_on_test(tmp_path):
    found = dataset(beir(tmp_path, {"train": [0, 1], "dev": [2], "test": [3]}))
    assert [query.text for query in found.examples if not query.passage] == ["which dog 0", "which dog 1"]
    assert sum(bool(query.passage) for query in found.examples) == 12  # a title and a sentence of each
    assert found.hold_out().collection.queries == ["which dog 2"]


def test_a_beir_folder_with_only_a_test_split_gives_its_documents(tmp_path):
    with pytest.warns(TinyctWarning, match="has no train split"):
        found = dataset(beir(tmp_path, {"test": [3]}))
    assert all(query.passage for query in found.examples) and found.hold_out() is None


def test_a_made_up_query_is_not_in_its_passage():
    body = "The first one is about wings in air. The second one is about lift. The third one is about drag."
    documents = [
        "Wings. " + body,
        "Too short. Also short.",
        "Only one sentence, however long it may be.",
        "x",
    ]
    found = list(make_up_queries(documents, {0: "Wings.", 2: "Notes", 3: "Notes"}))
    assert [n for n, *_ in found] == [0, 0] and found[0][1:] == ("Wings.", body)
    _, query, passage = found[1]
    assert query in body and query not in passage and len(query) + 1 + len(passage) == len(body)


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        (TEXTS, {}, "none can be made up.*simcse"),
        (JUDGED[:2], {}, "at least two queries"),
        ([], {}, "has no queries"),
        ([(TEXTS[0], TEXTS[1], 0), (TEXTS[2], TEXTS[3], 0)], {}, "no query has a relevant document"),
        (JUDGED, {"negatives": -1}, "negatives should be"),
        (JUDGED, {"average": 2}, "from 0 to 1"),
        (JUDGED, {"topics": -1}, "at least 0"),
        (JUDGED, {"temperature": 0}, "temperature"),
    ],
)
def test_a_mistake_is_named(data, settings, cause):
    with pytest.raises(TinyctError, match=cause):
        train("retrieval", data, model=tiny_encoder(), **settings)


def test_sentences_are_found_in_other_scripts_and_documents_without_any_are_counted():
    documents = [
        "Собака громко лает во дворе. Кошка спокойно спит на окне.",
        "小狗在院子里大声地叫个不停。小猫在窗台上安静地睡着了。",
        "Mr. Smith went to the U.S. Senate, and he spoke there at length.",
    ]
    with pytest.warns(TinyctWarning, match="1 of 3 documents give no query"):
        assert [query.positives for query in dataset(documents).examples] == [(0,), (1,)]


def test_held_out_queries_are_not_trained_on():
    found = dataset(PAIRS)
    held = found.hold_out().collection
    assert len(held.queries) == 40 and len(held.documents) == len(PAIRS)
    assert sorted(held.queries + [query.text for query in found.examples]) == sorted(q for q, _ in PAIRS)


def test_the_documents_of_held_out_made_up_queries_are_not_seen_at_all():
    found = dataset(articles(200))
    held, unit_name = found.hold_out()
    assert unit_name == "made-up queries" and len(held.queries) == found.documents.count("") == 40
    assert len(found.examples) == 2 * 160 and all(found.documents[q.positives[0]] for q in found.examples)


def test_a_negative_must_score_clearly_below_the_lowest_positive():
    cosines = np.array([0.9, 0.8, 0.95, 0.77, 0.2, 0.75, 0.5])
    documents = np.stack([cosines, np.sqrt(1 - cosines**2)], axis=1)
    assert hardest(np.array([[1.0, 0]] * 2), documents, [[0, 1], [6]], 2).tolist() == [[5, 6], [4, -1]]


def test_no_positive_nor_a_copy_of_one_is_mined_and_the_shortfall_is_reported():
    rows = [("q", "a"), ("q", "b"), ("r", "c")]
    objective, examples = set_up(
        "retrieval", rows, tiny_encoder(), corpus=["a", "b", "a", "A", "c"], negatives=2
    )
    angles = {"q": 0, "a": 0.3, "A": 0.3, "b": 0.5, "c": 1.5, "r": 1.5}
    objective.vectors = lambda _, texts, __: np.array([[np.cos(angles[x]), np.sin(angles[x])] for x in texts])
    with pytest.warns(TinyctWarning, match="under 2 hard negatives for 1 of 2 queries"):
        objective.before_epoch(examples)
    mined = [[objective.documents[n].lower() for n in objective.hard.of(query)] for query in examples]
    assert mined == [["c"], ["b", "a"]]


def test_a_querys_other_positives_are_not_its_negatives():
    a, b, c, d = TEXTS[:4]
    rows = [("who", [a, b], [d]), ("what", [c], [b]), ("where", [c], [a])]
    objective, examples = set_up("retrieval", rows, tiny_encoder(), negatives=1)
    batch = objective.prepare(examples, fold(0, np.arange(3)))
    loss = objective.loss((Tensor(np.ones((3, 2))), Tensor(np.ones((6, 2)))), batch)
    assert loss.item() == pytest.approx(np.log([4, 5, 5]).mean())


def test_the_roles_get_their_prompts():
    model = tiny_encoder()
    objective, examples = set_up("retrieval", JUDGED, model, query_prompt="but ", document_prompt="now ")
    (search,) = objective.prepare(examples[:1], fold(0, np.arange(1)))
    texts = "but who sleeps", f"now {TEXTS[0]}", f"now {TEXTS[1]}"
    assert [view.ids for view in search.views] == [model.tokenizer.encode(text) for text in texts]


def test_a_teachers_scores_shape_the_loss(tmp_path):
    teacher = tiny_encoder(seed=1)
    teacher.head("classifier", lambda *shape: np.ones(shape, np.float32), labels=["score"])
    teacher.save(tmp_path)
    objective, examples = set_up("retrieval", JUDGED, tiny_encoder(), teacher=tmp_path)
    batch = objective.prepare(examples, fold(0, np.arange(2)))
    np.testing.assert_allclose(
        batch[0].teacher, objective.reranker.logits([row[:2] for row in JUDGED[:2]]), 1e-5
    )
    assert_gradient_through_all(objective, batch)

    vectors = Tensor(np.eye(3)[[0, 2]]), Tensor(np.eye(3))  # the student agrees with the labels
    agreeing, differing = (
        objective.loss(vectors, [batch[0]._replace(teacher=np.array(logits)), batch[1]]).item()
        for logits in ([30.0, -30.0], [-30.0, 30.0])
    )
    assert agreeing == pytest.approx(0, abs=1e-6) and differing == pytest.approx(20 / 4)


def test_the_topic_layer_brings_together_documents_that_share_words():
    rng = np.random.default_rng(0)
    topics = np.arange(400) % 4
    vectors = unit(np.hstack([0.3 * np.eye(4)[topics], rng.normal(size=(400, 28))]))  # mostly noise

    def purity(words_of):
        tokens = [(10 * topic + rng.integers(10, size=20)).tolist() for topic in words_of]
        x = unit(vectors @ topic_layer(vectors, tokens, 2.0))
        return np.mean(topics[np.argsort(-x @ x.T)[:, 1:6]] == topics[:, None])

    assert purity(topics) > 0.9 and purity(rng.permutation(topics)) < 0.4  # chance is 0.25


def test_it_learns_to_find_documents_and_not_from_shuffled_ones():
    pairs, shuffled = ([(f"but {a}", b) for a, b in zip(TEXTS, np.roll(TEXTS, n).tolist())] for n in (5, 7))
    run = {"steps": 60, "lr": 3e-3, "average": 0, "negatives": 0}
    true, control = (
        tasks.evaluate_retrieval(train("retrieval", rows, model=tiny_encoder(), **run).model, pairs)
        for rows in (pairs, shuffled)
    )
    assert true["recall@1"] == 100 and control["recall@1"] < 20


@pytest.mark.parametrize(("average", "share"), [(None, 0.5), (0.25, 0.25)])
def test_the_model_lies_between_the_start_and_the_trained_weights(average, share):
    trained, mixed = (train("retrieval", JUDGED, model=tiny_encoder(), average=x).model for x in (0, average))
    for start, end, found in zip(tiny_encoder().parameters(), trained.parameters(), mixed.parameters()):
        np.testing.assert_allclose(found.data, share * start.data + (1 - share) * end.data, atol=1e-6)
    assert not np.allclose(trained.encode(TEXTS), mixed.encode(TEXTS), atol=1e-5)


def test_nested_training_starts_from_the_principal_axes_which_changes_no_cosine():
    model = train("retrieval", PAIRS[:100], model=tiny_encoder(), lr=0, steps=1, matryoshka=[8]).model
    documents = [document for _, document in PAIRS[:100]]
    before, after = (each.encode(documents, normalize_embeddings=True) for each in (tiny_encoder(), model))
    np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-5)
    assert (after[:, :8] ** 2).sum(axis=1).min() > 0.9 > 0.5 > (before[:, :8] ** 2).sum(axis=1).max()


@pytest.mark.parametrize("keep", ["best", "last"])
def test_a_stopped_run_resumes_bit_for_bit_with_its_negatives_and_its_topics(tmp_path, keep):
    def stop(record):
        if record["step"] == 3:
            raise InterruptedError

    tiny_encoder().save(tmp_path / "start")
    run = {"model": tmp_path / "start", "corpus": articles(30), "steps": 5, "save_every": 2, "lr": 0.01}
    run |= {"topics": 1.0, "matryoshka": [8], "keep": keep}
    unbroken = train("retrieval", PAIRS, out=tmp_path / "a", **run)
    with pytest.raises(InterruptedError):
        train("retrieval", PAIRS, out=tmp_path / "b", callback=stop, **run)
    resumed = train("retrieval", PAIRS, out=tmp_path / "b", resume=True, **run)
    assert resumed == unbroken and resumed.verdict == unbroken.verdict and "40 held-out" in resumed.verdict
    for model in resumed.model, Encoder.load(tmp_path / "a"), Encoder.load(tmp_path / "b"):
        np.testing.assert_array_equal(model.encode(TEXTS), unbroken.model.encode(TEXTS))
        assert len(model.layers) == (resumed.kept_step > 0)
        assert len(model.parameters()) == len(model.named_tensors())
