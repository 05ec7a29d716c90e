"""The verdict is honest: nothing that is held out is trained on, so noise shows no gain.

HYPOTHESIS_PROFILE=long makes 60 runs on noise and 10 with a planted signal.
"""

import itertools
import os
import re
import signal
import unicodedata
from collections import Counter

import numpy as np
import pytest

from helpers import HELD_OUT, TEXTS, UNSEEN, allowing, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, Tokenizer, cli, tasks, train
from tinyct.data.overlap import independent_groups, leaking
from tinyct.data.retrieval import load_for_training
from tinyct.models.text_encoder import new_encoder
from tinyct.training.bootstrap import student_t, verdict
from tinyct.training.validation import Score, Validation

pytestmark = allowing("left out", "was planned for")


IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
WORDS = ["".join(letters) for letters in itertools.product("bdkmst", "aeiou", "lnrx", "aeo")]
TOKENIZER = Tokenizer.train(WORDS * 3 + ["?."], 2000)
RUN = {"steps": 60, "lr": 3e-3, "average": 0}  # enough to learn the training rows by heart


def start(seed=0):
    return new_encoder(TOKENIZER, "tiny", 64, seed)


def text(rng, length, words=WORDS):
    return " ".join(rng.choice(words, length))


def random_pairs(rng, count):
    """Both texts have one length, or the length of a query's answer would be something to learn."""
    return [(text(rng, 6), text(rng, 6)) for _ in range(count)]


def respelled(rng, words):
    ways = str.upper, str.title, "{}?".format, " {} ".format, lambda x: x.replace(" ", " \u200b ")
    return ways[rng.integers(len(ways))](words)


def chunks(rng, count, length, stride):
    """Windows of one random text, in sentences."""
    sentences = [text(rng, 7).capitalize() + "." for _ in range(count * stride + length)]
    return [" ".join(sentences[n * stride : n * stride + length]) for n in range(count)]


def noise(seed):
    """An objective, its data and its flags. The words are random, so there is nothing to learn."""
    rng = np.random.default_rng(seed)
    pairs = random_pairs(rng, 110)
    kind = seed % 6
    if kind == 0:
        return "retrieval", pairs + [(respelled(rng, q), d) for q, d in pairs] + random_pairs(rng, 40), {}
    if kind == 1:
        return "retrieval", pairs + [(d, respelled(rng, q)) for q, d in pairs], {}
    if kind == 2:
        return "retrieval", chunks(rng, 220, 3, 1), {}
    if kind == 3:
        unseen = random_pairs(rng, 20)
        held_out = [(respelled(rng, q), d) for q, d in pairs[:30] + unseen * 3] + [
            (d, q) for q, d in pairs[30:50]
        ]
        return "retrieval", pairs, {"eval": held_out}
    if kind == 4:
        rows = [(text(rng, 6), int(rng.integers(4))) for _ in range(150)]
        return "few-shot", rows + [(respelled(rng, words), label) for words, label in rows], {}
    windows = [(chunk, int(label)) for label in rng.integers(4, size=100) for chunk in chunks(rng, 3, 3, 1)]
    return "few-shot", windows, {}


def test_noise_with_duplicates_reversed_pairs_and_overlapping_passages_shows_no_gain():
    runs, allowed = (60, 4) if IS_LONG else (6, 0)
    said = Counter()
    for seed in range(runs):
        objective, data, flags = noise(seed)
        line = train(objective, data, model=start(seed), seed=seed, **RUN, **flags).verdict
        said[re.search("got better|got worse|within noise", line)[0]] += 1
    print(said)
    assert said["got better"] <= allowed


def test_a_planted_signal_is_still_found():
    runs, needed = (10, 9) if IS_LONG else (1, 1)
    found = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        answer = dict(zip(WORDS[:30], WORDS[30:60]))  # a document translates its query, word by word
        queries = [text(rng, 3, WORDS[:30]) for _ in range(250)]
        pairs = [(query, " ".join(map(answer.get, query.split()))) for query in queries]
        pairs += [(respelled(rng, q), d) for q, d in pairs[:100]] + [(d, q) for q, d in pairs[100:150]]
        found += "got better" in train("retrieval", pairs, model=start(seed), seed=seed, **RUN).verdict
    print(found)
    assert found >= needed


@pytest.mark.parametrize("seed", range(3))
def test_no_held_out_text_is_among_the_training_texts(seed):
    _, data, _ = noise(seed)
    training, held_out = load_for_training(data, None, None).split()

    def runs_of_four(texts):
        words = [re.findall("[a-z]+", text.lower()) for text in texts]
        return {tuple(each[n : n + 4]) for each in words for n in range(len(each) - 3)}

    assert len(held_out) >= 20 and runs_of_four(held_out.queries).isdisjoint(runs_of_four(training.inputs()))


def test_texts_overlap_in_any_spelling_but_not_by_their_boilerplate():
    held_out = "Le café ouvre à midi, sauf le dimanche"
    copies = [
        unicodedata.normalize("NFD", held_out),
        "LE CAFE OUVRE A MIDI SAUF LE DIMANCHE!",
        f"Oui. {held_out} matin",
    ]
    assert leaking([held_out], [*copies, "Le café ferme à minuit, sauf le lundi"]) == set(copies)
    rng = np.random.default_rng(0)
    footer = text(rng, 20)
    mails = [f"{text(rng, 10)} {footer}" for _ in range(100)]
    assert leaking(mails[:10], mails) == set(mails[:10])
    assert len(set(independent_groups([[mail] for mail in mails + mails[:5]]))) == 100


def test_rows_that_are_also_in_eval_are_left_out_and_counted():
    pairs = random_pairs(np.random.default_rng(0), 100)
    with pytest.warns(TinyctWarning, match="left out 40 of the 100 training examples"):
        train("retrieval", pairs, model=start(), steps=1, eval=pairs[:40])
    with pytest.warns(TinyctWarning, match="left out 1 of the 12 training examples"):
        train("bert", TEXTS, model=tiny_encoder(), steps=1, eval=[TEXTS[0].upper(), *UNSEEN])
    with pytest.raises(TinyctError, match="nothing is left to train on"):
        train("retrieval", pairs, model=start(), steps=1, eval=pairs)


def test_a_run_that_is_resumed_with_eval_rows_that_it_trained_on_gives_no_verdict(tmp_path):
    pairs = random_pairs(np.random.default_rng(0), 100)
    train("instance", pairs, steps=1, out=tmp_path)
    with pytest.warns(TinyctWarning, match="gives no verdict"):
        assert train("instance", pairs, steps=2, out=tmp_path, resume=True, eval=pairs[:40]).verdict is None


@pytest.mark.parametrize(
    "flags", [{"query_prompt": "bala kono " * 8}, {"pooling": "cls,max"}, {"max_length": 4}]
)
def test_the_first_figure_is_of_the_model_as_it_was_given(flags):
    rng = np.random.default_rng(0)
    held_out = [(words, f"{words} {words}") for words, _ in random_pairs(rng, 30)]
    rows = random_pairs(rng, 30)
    given = tasks.evaluate_retrieval(start(), held_out, corpus=[document for _, document in rows])["ndcg@10"]
    run = train("retrieval", rows, model=start(), steps=2, eval=held_out, **flags)
    assert run.verdict.startswith(f"nDCG@10 {given:.1f} -> ") and run[0]["ndcg@10"] == given


def test_the_first_figure_of_few_shot_is_of_the_given_pooling():
    rng = np.random.default_rng(0)
    rows, held_out = ([(text(rng, 5), n % 3) for n in range(60)] for _ in range(2))
    runs = [
        train("few-shot", rows, model=start(), steps=1, eval=held_out, pooling=x) for x in (None, "cls,max")
    ]
    assert runs[0][0] == runs[1][0] and len(tasks.predict(runs[1].model, ["bala"])) == 1


def test_held_out_queries_search_the_training_documents_and_the_corpus():
    rng = np.random.default_rng(0)
    held_out = [(words, f"{words} {words}") for words, _ in random_pairs(rng, 60)]
    corpus = [text(rng, 6) for _ in range(400)]
    line = train(
        "retrieval", random_pairs(rng, 80), model=start(), steps=1, eval=held_out, corpus=corpus
    ).verdict
    assert "on 60 held-out queries, searching 540 documents" in line and "at its ceiling" in line


def test_copies_of_a_row_are_no_further_evidence():
    change = np.repeat([9.0, 8, -7, 6, -5, 4, 3, -2], 50)
    before, after = (Score("accuracy", x.mean(), x, "rows") for x in (np.zeros(400), change))
    assert "got better" in verdict(before, after, after, Validation(None, ""))
    assert "within noise" in verdict(before, after, after, Validation(None, "", np.arange(400) // 50))
    assert "too few of the rows" in verdict(before, after, after, Validation(None, "", np.arange(400) // 100))


def test_the_best_of_many_checkpoints_needs_a_larger_gain():
    change = np.tile([1.22, -1.0], 200)
    before, after = (Score("accuracy", x.mean(), x, "rows") for x in (np.zeros(400), change + 0.02))
    assert "got better" in verdict(before, after, after, Validation(None, ""), tries=1)
    assert "within noise" in verdict(before, after, after, Validation(None, ""), tries=20)
    assert [student_t(0.975, n) for n in (5, 30)] == pytest.approx([2.571, 2.042], abs=0.005)


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_stopped_run_is_scored_and_says_what_its_folder_holds(tmp_path, ctrl_c):
    def stop(record):
        if record["step"] == 38:
            signal.raise_signal(signal.SIGINT)

    rng = np.random.default_rng(0)
    queries = [text(rng, 3, WORDS[:30]) for _ in range(250)]
    pairs = [(query, " ".join(WORDS[30 + WORDS.index(word)] for word in query.split())) for query in queries]
    said = r"stopped at step 38 of 40; .* holds the model of step 38 \(nDCG@10 .*--resume"
    with pytest.warns(TinyctWarning, match=said), pytest.raises(KeyboardInterrupt):
        train("retrieval", pairs, model=start(), out=tmp_path, callback=stop, **RUN | {"steps": 40})
    scores = [
        tasks.evaluate_retrieval(model, pairs)["ndcg@10"] for model in (start(), Encoder.load(tmp_path))
    ]
    assert scores[1] > scores[0] + 30


def test_an_empty_label_in_eval_does_not_change_the_measure(tmp_path):
    def table(texts):
        return "sentence1,sentence2,label\n" + "".join(f"{a},{a} x,{n % 2}\n" for n, a in enumerate(texts))

    (tmp_path / "train.csv").write_text(table(TEXTS))
    (tmp_path / "dev.csv").write_text(table(UNSEEN) + "a dog.,a cat.,\n")
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        run = train("classify", tmp_path / "train.csv", steps=1, eval=tmp_path / "dev.csv", keep="best")
    assert re.match(r"accuracy .* on 12 held-out rows", run.verdict)


@pytest.mark.parametrize("objective, data", [("bert", TEXTS), ("classify", list(zip(TEXTS, "ab" * 6)))])
def test_any_model_of_text_can_be_scored_on_scored_pairs(objective, data):
    assert train(objective, data, steps=1, eval=HELD_OUT).verdict.startswith("Spearman")


@pytest.mark.parametrize("columns", [("frage", "antwort"), ("2", "3")])
def test_the_flags_for_reading_reach_every_file(tmp_path, monkeypatch, capsys, columns):
    def write(name, header, rows):
        lines = (";".join(row) + "\n" for row in [header, *rows])
        (tmp_path / name).write_bytes("".join(lines).encode("cp1252"))

    rng = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    write(
        "de.csv", ["quelle", "frage", "antwort"], [(text(rng, 3) + " ü", *x) for x in random_pairs(rng, 20)]
    )
    write("dev.csv", ["antwort", "frage", "quelle"], [(*x, "ü ü") for x in random_pairs(rng, 10)])
    write("more.csv", ["antwort", "quelle"], [(d, "ü " + q) for q, d in random_pairs(rng, 7)])
    write("named.csv", ["query", "document"], random_pairs(rng, 8))
    (tmp_path / "more.txt").write_text("".join(f"{text(rng, 8)}\n" for _ in range(5)))
    command = f"train retrieval de.csv --steps 1 --header --column {columns[0]} --column {columns[1]}"
    for files, said in [
        ("--eval dev.csv --corpus more.csv", "10 held-out queries, searching 37 documents"),
        ("--eval named.csv --corpus more.txt", "8 held-out queries, searching 33 documents"),
    ]:
        assert cli.main(f"{command} --encoding cp1252 {files} --out out --overwrite".split()) == 0
        assert said in capsys.readouterr().out
