"""`train retrieval`: what it reads, which queries and negatives it makes, and the model that it leaves."""

import itertools
import json

import numpy as np
import pytest

from helpers import TEXTS, WHAT, WHO, allowing, assert_gradient_through_all, set_up, tiny_encoder
from tinyct import Encoder, Tensor, TinyctError, TinyctWarning, tasks, train
from tinyct.autograd.noise import fold
from tinyct.data.pseudo_queries import make_pseudo_queries
from tinyct.data.retrieval import Query, load_for_training
from tinyct.io.storage.safetensors import read_safetensors
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.sentence.hard_negatives import UNMINED, hardest
from tinyct.objectives.sentence.topics import topic_layer, unit
from tinyct.training.validation import hold_out

pytestmark = allowing("skipped", "is not used", "was planned for")


JUDGED = [("who sleeps", TEXTS[0], 1), ("who sleeps", TEXTS[1], 0), ("who runs home", TEXTS[4], 1)]
LISTED = [("who sleeps", [TEXTS[0]], [TEXTS[1]]), ("who runs home", [TEXTS[4]], [])]
PAIRS = [
    (f"{a} {n} {b[:13]}", f"{b[:13]} {n} then {a}.")
    for n, (a, b) in enumerate([*itertools.product(WHO, WHAT)] * 25)
]


def articles(count):
    sentences = ["The old grey horse sleeps under tree {0} today.", "My neighbour eats apple {0} at home."]
    return [{"title": f"the dog {n}", "text": " ".join(sentences).format(n)} for n in range(count)]


def dataset(data, corpus=None, made_up=None, **reading):
    return load_for_training(data, corpus, made_up, **reading)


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
    training, validation = hold_out(OBJECTIVES["retrieval"](), found, tmp_path, {})
    measures, _ = validation.score(tiny_encoder(), False)
    on_dev = tasks.evaluate_retrieval(tiny_encoder(), tmp_path, split="dev")
    assert measures.items() <= on_dev.items() and "which dog 2" not in training.queries


def test_a_beir_folder_with_only_a_test_split_gives_its_documents(tmp_path):
    with pytest.warns(TinyctWarning, match="has no train split"):
        found = dataset(beir(tmp_path, {"test": [3]}))
    assert (
        all(query.passage for query in found.examples)
        and hold_out(OBJECTIVES["retrieval"](), found, tmp_path, {})[1] is None
    )


def test_a_made_up_query_is_not_in_its_passage():
    body = "The first one is about wings in air. The second one is about lift. The third one is about drag."
    documents = [
        "Wings. " + body,
        "Too short. Also short.",
        "Only one sentence, however long it may be.",
        "x",
    ]
    found = list(make_pseudo_queries(documents, {0: "Wings.", 2: "Notes", 3: "Notes"}))
    assert [n for n, *_ in found] == [0, 0] and found[0][1:] == ("Wings.", body)
    _, query, passage = found[1]
    assert query in body and query not in passage and len(query) + 1 + len(passage) == len(body)


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        (TEXTS, {}, "none can be made up.*simcse"),
        (JUDGED[:2], {}, "at least two queries"),
        ([], {}, "there are no rows"),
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
    found, held = dataset(PAIRS).split()
    assert len(held.queries) == 40 and sorted(held.documents + found.documents) == sorted(d for _, d in PAIRS)
    assert sorted(held.queries + [query.text for query in found.examples]) == sorted(q for q, _ in PAIRS)


def test_the_documents_of_held_out_made_up_queries_are_not_seen_at_all():
    found, held = dataset(articles(200)).split()
    assert len(held.queries) == 40 and len(found.documents) == 160 and len(found.examples) == 2 * 160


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


@pytest.mark.parametrize("grades", [(5, 1), (0.98, 0.0001), (2, 1)])
def test_grades_decide_which_of_a_querys_documents_comes_first(grades):
    triples = [(f"but {a}", b, c) for a, b, c in zip(TEXTS[:6], TEXTS[:6], TEXTS[6:])]
    for first, second in grades, grades[::-1]:
        rows = [row for q, b, c in triples for row in ((q, b, first), (q, c, second))]
        model = train("retrieval", rows, model=tiny_encoder(), steps=60, lr=3e-3, average=0).model
        q, b, c = (model.encode(list(texts), normalize_embeddings=True) for texts in zip(*triples))
        assert (((q * b).sum(axis=1) > (q * c).sum(axis=1)) == (first > second)).all()


def test_a_query_whose_best_document_is_rated_low_counts_for_little():
    objective, examples = set_up("retrieval", [("a", TEXTS[0], 5), ("b", TEXTS[1], 1)], tiny_encoder())
    assert [search.weight for search in objective.prepare(examples, fold(0, np.arange(2)))] == [1, 0.2]


@pytest.mark.parametrize(
    "header, flags",
    [
        (("premise", "hypothesis", "label"), {}),
        (("premise", "hypothesis", "label"), {"column": ["premise", "hypothesis"]}),
        (("sentence1", "sentence2", "label"), {}),
    ],
)
def test_the_classes_of_nli_are_no_relevance(tmp_path, header, flags):
    path = write(tmp_path / "nli.tsv", [header, *((a, b, n % 3) for n, (a, b) in enumerate(PAIRS[:9]))])
    with pytest.raises(TinyctError, match="(may grade these pairs|a class, as in NLI).*--column"):
        dataset(path, **flags)
    assert dataset(path, column=header).examples[1].grades == (2,)


def test_negatives_beside_a_teachers_margin_are_used(tmp_path):
    rows = [("query", "positive", "negative", "label"), (*TEXTS[:3], 2.5), (*TEXTS[3:6], 0.4)]
    found = dataset(write(tmp_path / "a.tsv", rows))
    assert found.examples == [Query(TEXTS[0], (0,), (1,)), Query(TEXTS[3], (2,), (3,))]


def passages(*numbers):
    return [{"docid": n, "title": "On", "text": TEXTS[n]} for n in numbers]


SQUAD = [
    {"context": f"On {TEXTS[0]}", "qas": [{"question": "who?"}, {"question": "why?", "is_impossible": True}]},
    {"context": f"On {TEXTS[1]}", "qas": [{"question": "what?", "is_impossible": False}]},
]
KNOWN_BY_KEYS = {
    "squad.json": {"version": "2.0", "data": [{"title": "Pets", "paragraphs": SQUAD}]},
    "dpr.json": [
        {
            "question": "who?",
            "answers": ["x"],
            "positive_ctxs": passages(0),
            "negative_ctxs": [],
            "hard_negative_ctxs": passages(2),
        },
        {
            "question": "what?",
            "answers": ["y"],
            "positive_ctxs": passages(1),
            "negative_ctxs": [],
            "hard_negative_ctxs": [],
        },
    ],
    "tevatron.json": [
        {
            "query_id": "7",
            "query": "who?",
            "positive_passages": passages(0),
            "negative_passages": passages(2),
        },
        {"query_id": "8", "query": "what?", "positive_passages": passages(1), "negative_passages": []},
    ],
    "llama_index.json": {
        "queries": {"a": "who?", "b": "what?"},
        "corpus": {str(n): f"On {TEXTS[n]}" for n in range(3)},
        "relevant_docs": {"a": ["0"], "b": ["1"]},
        "mode": "text",
    },
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", KNOWN_BY_KEYS)
def test_a_format_that_is_known_by_its_keys_gives_pairs(tmp_path, name, indent):
    (tmp_path / name).write_text(json.dumps(KNOWN_BY_KEYS[name], indent=indent))
    found = dataset(tmp_path / name, made_up=False)
    pairs = [(query.text, found.documents[n]) for query in found.examples for n in query.positives]
    assert pairs == [("who?", f"On {TEXTS[0]}"), ("what?", f"On {TEXTS[1]}")]
    assert (f"On {TEXTS[2]}" in found.documents) == (name != "squad.json")
    assert bool(found.examples[0].negatives) == (name in ("dpr.json", "tevatron.json"))


def test_a_run_that_is_resumed_with_more_steps_mines_as_an_unbroken_one(tmp_path):
    def mined(folder):
        return read_safetensors(folder / "training_state.safetensors")[0]["weights.hard.mined"]

    tiny_encoder().save(tmp_path / "start")
    rng, words = np.random.default_rng(0), " ".join(TEXTS).split()
    rows = [(" ".join(rng.choice(words, 6)), " ".join(rng.choice(words, 8))) for _ in range(64)]
    run = {"model": tmp_path / "start", "batch_size": 8, "made_up": False, "lr": 0.01}
    train("retrieval", rows, steps=8, out=tmp_path / "a", **run)
    train("retrieval", rows, steps=1, out=tmp_path / "b", **run)
    assert (mined(tmp_path / "b") != UNMINED).any(axis=1).sum() == 8
    train("retrieval", rows, steps=8, out=tmp_path / "b", resume=True, **run)
    assert (mined(tmp_path / "a") != UNMINED).all()
    np.testing.assert_array_equal(mined(tmp_path / "a"), mined(tmp_path / "b"))


def test_saving_does_not_make_a_sentence_encoder_but_training_does(tmp_path):
    def share(folder):
        return set_up("retrieval", JUDGED, tmp_path / folder)[0].start_share.item()

    tiny_encoder().save(tmp_path / "plain")
    (tmp_path / "plain" / "modules.json").unlink()
    Encoder.load(tmp_path / "plain").save(tmp_path / "saved")
    train("bert", TEXTS, model=tmp_path / "plain", steps=1, out=tmp_path / "adapted")
    train("simcse", TEXTS, model=tmp_path / "adapted", steps=1, out=tmp_path / "trained")
    assert [share(folder) for folder in ("plain", "saved", "adapted", "trained")] == [0, 0, 0, 0.5]
