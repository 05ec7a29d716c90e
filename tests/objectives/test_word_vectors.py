"""Skip-gram, CBOW and GloVe: their invariants, their updates and kernels, and the uses of their vectors."""

import json
from collections import Counter

import numpy as np
import pytest

from helpers import CORPUS, set_up, tiny_encoder
from op_checks import reference_ops
from tinyct import Encoder, Tensor, TinyctError, backend, cli, tasks, train
from tinyct.autograd.noise import fold
from tinyct.io.storage.word2vec import read_vectors
from tinyct.io.tables.source import Source

NAMES = "skipgram", "cbow", "glove"
ALL = {"min_count": 1, "dimensions": 19}
COMPASS = "4 2\nNorth 0 1\neast 1 0\nnortheast 1 1\nsouth 0 -1\n"


def prepared(name, data=CORPUS, count=None, **settings):
    objective, examples = set_up(name, data, **ALL | ({} if name == "glove" else {"subsample": 0}) | settings)
    examples = [*examples][:count]
    return objective, objective.prepare(examples, fold(0, np.arange(len(examples))))


def words(objective, ids):
    return objective.encoder.tokenizer.tokens(np.ravel(ids))


def loss(objective, batch):
    return objective.loss(objective.embed(batch), batch)


@pytest.mark.parametrize("name", ["skipgram", "cbow"])
def test_zero_output_vectors_give_six_log_two(name):
    assert train(name, CORPUS, steps=1, lr=0, subsample=0, **ALL)[0]["loss"] == pytest.approx(6 * np.log(2))


def test_neighbours_are_of_one_line_within_a_reach_that_is_uniform_and_never_the_centre():
    objective, batch = prepared("skipgram", ["a b c d e f g", "x y"] * 600, window=3, max_length=512)
    pairs = Counter(
        p for inputs, outputs in batch for p in zip(words(objective, inputs), words(objective, outputs[:, 0]))
    )
    assert [pairs["a", word] / 600 for word in "abcdex"] == pytest.approx(
        [0, 1, 2 / 3, 1 / 3, 0, 0], abs=0.06
    )
    assert pairs["g", "x"] == pairs["y", "a"] == 0 and pairs["x", "y"] == 600
    objective, batch = prepared("cbow", ["a b c d e f g"] * 20)
    assert all((inputs != outputs[:, :1]).all() for inputs, outputs in batch)


def test_negatives_follow_counts_to_the_three_quarters_and_frequent_words_are_thinned():
    data = ["a " * 16 + "b"] * 300
    objective, batch = prepared("cbow", data, max_length=512)
    drawn = Counter(word for _, outputs in batch for word in words(objective, outputs[:, 1:]))
    assert drawn["a"] / drawn["b"] == pytest.approx(8, rel=0.06)
    objective, batch = prepared("cbow", data, subsample=0.1, max_length=512)
    kept, ratio = (
        Counter(word for _, outputs in batch for word in words(objective, outputs[:, 0])),
        0.1 * 17 / 16,
    )
    assert kept["a"] == pytest.approx(4800 * (ratio**0.5 + ratio), rel=0.06) and kept["b"] == pytest.approx(
        300, abs=3
    )


def test_cbow_with_one_word_of_context_is_skip_gram_with_the_roles_swapped():
    (cbow, ((inputs, outputs),)), (skipgram, ((centre, theirs),)) = (
        prepared(n, ["a b"]) for n in ("cbow", "skipgram")
    )
    assert [inputs.max(axis=1).tolist(), outputs[:, 0].tolist()] == [
        theirs[:, 0].tolist(),
        centre[:, 0].tolist(),
    ]
    swapped = [(inputs.max(axis=1, keepdims=True), outputs)]
    assert loss(cbow, [(inputs, outputs)]).item() == pytest.approx(loss(skipgram, swapped).item())


def test_glove_counts_by_distance_within_a_line_and_an_exact_factorisation_gives_zero():
    objective, batch = prepared("glove", ["a b a c", "b c"], window=2, x_max=2, dimensions=8)
    ((i, j, log_count, weight),) = batch
    counts = dict(zip(map("".join, zip(words(objective, i), words(objective, j))), np.exp(log_count)))
    assert counts == pytest.approx({"ab": 2, "ba": 2, "aa": 1, "ac": 1, "ca": 1, "bc": 1.5, "cb": 1.5})
    assert weight == pytest.approx((np.exp(log_count) / 2) ** 0.75)
    w, other, b, other_b = objective.tables
    other.data = np.eye(8)
    w.data[i, j] = log_count - b.data[i, 0] - other_b.data[j, 0]
    assert loss(objective, batch).item() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", ["skipgram", "cbow"])
def test_an_update_is_the_autograds_with_repeated_rows_added_and_no_other_row_touched(name):
    objective, batch = prepared(name, count=1)
    if name == "cbow":  # items with four neighbours, each of which takes the whole gradient of their mean
        batch = [[x[(batch[0][0] >= 0).sum(axis=1) == 4] for x in batch[0]]]
    objective.run, count = 10**6, len(batch[0][0])
    loss(objective, batch).backward()
    paces = [4 if name == "cbow" else 1, 1]
    expected = [x.data - 0.1 * count * pace * x.grad for x, pace in zip(objective.tables, paces)]
    objective.custom_update(batch, 0.1)
    for table, want in zip(objective.tables, expected):
        np.testing.assert_allclose(table.data, want, atol=1e-12)
        assert np.array_equal(*(x[~table.grad.any(axis=1)] for x in (table.data, want)))


def test_glove_is_adagrad_and_its_vectors_are_the_sum_of_both_tables():
    objective, _ = prepared("glove")
    batch = [(np.array([5, 6]), np.array([7, 5]), np.array([3.0, -1.0]), np.array([1.0, 0.5]))]
    loss(objective, batch).backward()
    expected = [x.data - 0.05 * 2 * x.grad / np.sqrt(1 + (2 * x.grad) ** 2) for x in objective.tables]
    objective.custom_update(batch, 0.05)
    for table, want in zip(objective.tables, expected):
        np.testing.assert_allclose(table.data, want, atol=1e-7)
    np.testing.assert_allclose(objective.vectors.data[5:8], (expected[0] + expected[1])[5:8], atol=1e-7)


@pytest.mark.parametrize("run", [1, 7, 256])
@pytest.mark.parametrize("name", NAMES)
def test_the_kernel_matches_its_reference(name, run, monkeypatch):
    pytest.importorskip("numba")
    monkeypatch.delenv("TINYCT_KERNELS", raising=False)
    objective, batch = prepared(name, count=3)
    items, tensors, objective.run = (
        [*map(np.concatenate, zip(*batch))],
        objective.tables + objective.squares,
        run,
    )
    arrays = [x.data.astype(np.float32) for x in tensors]
    total = backend.kernel(objective.kernel, arrays[0])(arrays, items, run, 0.05)
    with reference_ops():
        assert total == pytest.approx(objective.updates(items, 0.05), rel=1e-5)
    for got, want in zip(arrays, tensors):
        np.testing.assert_allclose(got, want.data, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_words_of_one_topic_come_together_and_the_text_file_is_exact(name, tmp_path):
    rng, topics = np.random.default_rng(0), [["cat", "dog", "horse", "cow"], ["red", "green", "blue", "café"]]
    lines = [" ".join(rng.choice(topics[n % 2], 8)) + "." for n in range(600)]
    settings = {"steps": 400} if name == "glove" else {"subsample": 0}
    train(name, lines, out=tmp_path, dimensions=16, **settings)
    model = Encoder.load(tmp_path)
    for source in model, tmp_path / "vectors.txt":
        assert {word for word, _ in tasks.nearest_words(source, "Cat", 3)} == {"dog", "horse", "cow"}
    names, vectors = read_vectors(Source(tmp_path / "vectors.txt"))
    assert sorted(names) == sorted(sum(topics, []))
    assert np.array_equal(vectors, model.transformer.tokens.weight.data[5:])
    cosines = model.similarity(
        model.encode("a cat, a dog"), vectors[names.index("cat")] + vectors[names.index("dog")]
    )
    assert cosines.item() == pytest.approx(1)


def test_chinese_is_read_by_characters_unless_it_has_spaces():
    for text, word in ("北京是首都", "北"), ("北京 是 首都", "北京"):
        assert len(tasks.nearest_words(train("cbow", [text] * 5, steps=0).model, word, 2)) == 2


def test_the_commands_on_a_file_of_vectors(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        assert cli.main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    files = {
        "v.txt": COMPASS,
        "pairs.csv": "word1,word2,score\nnorth,northeast,7\nnorth,east,5\nnorth,south,1\nnorth,up,9\n",
        "four.tsv": "section\ta\tb\td\tc\nx\tsouth\tnorth\tnortheast\teast\nx\tsouth\tnorth\tsouth\teast\n",
        "four.txt": ": compass\nsouth north east northeast\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert run("nearest", "v.txt", "north", "east", "--top", "1") == [
        {"word": "northeast", "score": pytest.approx(1)}
    ]
    assert [hit["word"] for hit in run("nearest", "v.txt", "east", "--minus", "north")] == [
        "south",
        "northeast",
    ]
    assert run("eval", "words", "v.txt", "pairs.csv") == pytest.approx({"spearman": 100, "coverage": 75})
    assert run("eval", "words", "v.txt", "four.tsv") == {"accuracy": 50, "coverage": 100}
    assert run("eval", "words", "v.txt", "four.txt") == {"accuracy": 100, "coverage": 100}
    assert (
        cli.main(["nearest", "v.txt", "up"]) == 2
        and "'up' is not in the vocabulary" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    "name, settings, cause",
    [
        ("skipgram", {"min_count": 1000}, "no word occurs 1000 times"),
        ("skipgram", {"window": 0}, "window is from 1"),
        ("skipgram", {"weight_decay": 0.1}, "has no weight_decay"),
        ("skipgram", {"chunk_size": 1}, "cannot split"),
        ("skipgram", {"lr": 1e30, "subsample": 0}, "not finite"),
        ("glove", {"x_max": 0}, "x_max is above 0"),
        ("glove", {"model": tiny_encoder()}, "is a Transformer, and the objective needs word vectors"),
    ],
)
def test_a_mistake_is_named(name, settings, cause):
    with pytest.raises(TinyctError, match=cause):
        train(name, CORPUS, **settings)


def test_word_vectors_and_transformers_are_not_mistaken_for_each_other():
    model = train("cbow", CORPUS, steps=0).model
    with pytest.raises(TinyctError, match="this model is word vectors"):
        train("bert", CORPUS, model=model)
    with pytest.raises(TinyctError, match="no vectors of whole words"):
        tasks.nearest_words(tiny_encoder(), "dog")
    assert isinstance(model(["the dog"]), Tensor)
