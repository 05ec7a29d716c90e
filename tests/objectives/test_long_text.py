"""Long texts: truncation, chunks and compression; blocks; and CogLTX."""

import json
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROWS, TEXTS, set_up, tiny_encoder
from tinyct import Encoder, Tensor, TinyctError, TinyctWarning, Tokenizer, cli, nn, tasks, train
from tinyct.autograd.noise import fold
from tinyct.data.long_documents import load_documents
from tinyct.models.architectures.cogltx import Document, best_span, recall, rows_of
from tinyct.models.architectures.long_classifier import LongText
from tinyct.models.checkpoints import families
from tinyct.tasks.inference import question_answering
from tinyct.text import chunking
from tinyct.text.chunking import TextBlocks
from tinyct.text.long_text import KEEPING, LEARNED, POOLING, Shortening
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

MODEL = tiny_encoder()
TOKENIZER, BYTES = MODEL.tokenizer, Tokenizer.train(TEXTS, 300, kind="bpe")
SENTENCES = [text.capitalize() for text in TEXTS]
LONG = " ".join(SENTENCES)
CLUES = ["The lamp was green.", "The lamp was red."]


def planted(count, seed, sentences=20):
    """One sentence decides the label, and it stands past the length limit."""
    rng, rows = np.random.default_rng(seed), []
    for n in range(count):
        text = [SENTENCES[i] for i in rng.integers(len(TEXTS), size=sentences)]
        text.insert(rng.integers(10, sentences + 1), CLUES[n % 2])
        rows.append((" ".join(text), n % 2))
    return rows


def read(method, *texts, length=26, prompt="", **more):
    return [
        ids for ids, _ in Shortening(TruncatingTokenizer(TOKENIZER, length), method, **more)(texts, prompt)
    ]


@pytest.mark.parametrize("method", KEEPING + POOLING)
def test_a_text_that_fits_is_encoded_as_ever(method):
    assert np.array_equal(MODEL.encode(["", *TEXTS], long=method), MODEL.encode(["", *TEXTS]))


def test_truncation_keeps_the_head_the_tail_or_one_part_to_three_and_the_special_tokens():
    first, *ids, last = TOKENIZER.encode(LONG)
    for method, kept in ("head", ids[:24]), ("tail", ids[-24:]), ("both", ids[:6] + ids[-18:]):
        assert read(method, LONG) == [[first, *kept, last]]
    first, *ids, last = TOKENIZER.encode(LONG * 10)
    assert read("both", LONG * 10, length=512) == [[first, *ids[:128], *ids[-382:], last]]


def test_chunks_cover_the_text_evenly_and_each_has_the_prompt_or_the_query():
    chunks = [ids[1:-1] for ids in read("mean", LONG)]
    assert sum(chunks, []) == TOKENIZER.encode_without_special_tokens(LONG) and max(map(len, chunks)) <= min(
        24, min(map(len, chunks)) + 1
    )
    dog = TOKENIZER.encode("the dog")
    assert all(ids[:3] == dog[:3] and len(ids) <= 26 for ids in read("max", LONG, prompt="the dog "))
    assert all(ids[:4] == dog for ids in read("max", "the dog", LONG))
    assert (
        all(ids[-3:] == dog[1:] for ids in read("max", LONG, "the dog"))
        and len(read("max", LONG, most=2)) == 2
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", POOLING)
def test_pooling_joins_the_vectors_of_the_chunks_and_cuts_nothing(method):
    chunks = next(MODEL.embed_sequences(read(method, LONG, length=32), 0, False))
    vectors = MODEL.encode([TEXTS[0], LONG], long=method)
    np.testing.assert_allclose(vectors[1], getattr(np, method)(chunks, axis=0), atol=1e-5)
    assert np.linalg.norm(MODEL.encode(LONG, long=method, normalize_embeddings=True)) == pytest.approx(1)


@pytest.mark.parametrize("method", POOLING + LEARNED)
def test_a_classifiers_pooling_counts_no_empty_chunk(method):
    head, x = (
        LongText(MODEL.transformer.config, nn.normal(0, 0.2), method),
        Tensor(np.random.default_rng(0).normal(size=(4, 64)) - 9),
    )
    alone, together = head(x[:1], np.array([0, 1])).data, head(x, np.array([0, 1, 4])).data
    np.testing.assert_allclose(together[:1], alone, atol=1e-9)
    assert np.allclose(alone, x.data[:1]) != (method == "concat")


def test_compression_keeps_whole_sentences_in_their_order_within_the_budget_and_follows_a_query():
    (ids,) = read("compress", LONG)
    kept = [text for text in TEXTS if text in TOKENIZER.decode(ids)]
    assert ids == TOKENIZER.encode(" ".join(kept)) and 20 < len(ids) <= 26 and kept != TEXTS[: len(kept)]
    assert "old grey horse sleeps" in TOKENIZER.decode(read("compress", "grey sleeps", LONG, length=16)[0])
    assert len(read("compress", "dog " * 99)[0]) == 26  # a sentence that is too long itself


@pytest.mark.parametrize("method", ["tail", "max", "attention", "concat"])
def test_a_classifier_reads_as_it_was_taught(method, tmp_path):
    rows = [(f"{' '.join(TEXTS[n:] + TEXTS[:n])} {CLUES[n % 2]}", n % 2) for n in range(0, 12, 3)]
    trained = train("classify", rows, long=method, max_length=32, steps=1, out=tmp_path).model
    texts = [LONG + clue for clue in CLUES]
    found = tasks.predict(Encoder.load(tmp_path), texts)
    assert found == tasks.predict(trained, texts) and found[0].scores != found[1].scores
    one, other = tasks.predict(train("classify", rows, model=trained, steps=0).model, texts)
    assert one == other


def test_the_command_takes_a_method_and_a_wrong_one_is_named(tmp_path):
    MODEL.save(tmp_path / "m")
    (tmp_path / "a.txt").write_text(LONG)
    assert not cli.main(
        [
            "encode",
            *(str(tmp_path / x) for x in ("m", "a.txt")),
            "--long",
            "mean",
            "--out",
            str(tmp_path / "v"),
        ]
    )
    np.testing.assert_allclose(np.load(tmp_path / "v"), MODEL.encode([LONG], long="mean"), atol=1e-6)
    with pytest.raises(
        TinyctError, match="long is one of head, tail, both, compress, mean, max, memory, not 'concat'"
    ):
        MODEL.encode("a", long="concat")


@given(
    parts=st.lists(
        st.sampled_from([*SENTENCES[:4], " ", "\n\n", "dog, ", "狗。", "sleeps" * 9, "\0", "😀"]), max_size=30
    ),
    size=st.integers(4, 20),
    tokenizer=st.sampled_from([TOKENIZER, BYTES]),
)
def test_blocks_cover_the_text_and_fit(parts, size, tokenizer):
    with mock.patch.object(chunking, "PIECE", 150):
        found = TextBlocks(text := "".join(parts), tokenizer, size)
    assert not text[: found.cuts[0]].strip(" \n\0") and list(found.cuts) == sorted(found.cuts)
    assert all(len(ids) <= count <= size for ids, count in zip(found, found.sizes, strict=True))


@pytest.mark.parametrize("tokenizer", [TOKENIZER, BYTES], ids=["wordpiece", "bpe"])
def test_blocks_end_at_sentences_then_at_clauses_and_lose_no_token(tokenizer):
    with mock.patch.object(chunking, "PIECE", 150):
        found = TextBlocks(LONG, tokenizer, 24)
    assert sum(found, []) == tokenizer.encode_without_special_tokens(LONG) and len(found) < len(TEXTS)
    assert all(LONG[slice(*found.span(n))].endswith(".") for n in range(len(found)))
    found = TextBlocks("the dog runs, the dog sleeps under the tree\n\nthe dog", tokenizer, 8)
    assert [found.text_of(n).strip() for n in (0, len(found) - 1)] == ["the dog runs,", "the dog"]


@pytest.mark.parametrize("place", range(0, 40, 3))
def test_an_oracle_judge_recalls_a_block_from_anywhere_and_one_that_only_that_block_reveals(place):
    document = Document("the dog", " ".join(SENTENCES * 5), TruncatingTokenizer(TOKENIZER, 48))
    second = (place + 17) % len(document.blocks)

    def oracle(memories):
        for z in memories:
            assert len(document.memory(z).ids) <= 48
            yield np.array([1.0 if n == place else 0.9 if n == second and place in z else 0.1 for n in z])

    found = recall(document.blocks, document.room, oracle)
    assert (found[place], found[second]) == (1, 0.9) and [*found] == sorted(found)
    assert second not in recall(document.blocks, document.room, oracle, rounds=1) or second < 6


@pytest.mark.parametrize("tokenizer", [TOKENIZER, BYTES], ids=["wordpiece", "bpe"])
def test_an_answer_goes_from_characters_to_tokens_and_back_and_never_over_a_gap(tokenizer):
    document, start = Document("who", LONG, TruncatingTokenizer(tokenizer, 80)), LONG.index("neighbour eats")
    (holder,) = np.flatnonzero(document.blocks.overlaps([(start, start + 9)]))
    memory = document.memory([0, holder])
    logits = np.zeros((len(memory.ids), 2))
    logits[rows_of(document, memory, (start, start + 9)), [0, 1]] = 9
    logits[np.argmax(memory.owner == 0), 0] = 10
    assert holder > 1 and best_span(document, memory, logits)[0] == "neighbour"


def test_intervention_moves_levels_by_what_a_block_is_worth_and_leaves_marked_ones():
    objective, examples = set_up("cogltx", planted(2, 0), tiny_encoder(), max_length=40)
    (lesson,) = objective.prepare(examples[:1], fold(0, 0))
    useful, harmful, *_ = lesson.memory.blocks

    def losses(cases, keys=None):
        assert keys is None
        return Tensor(
            np.array([[0.25 * (useful not in m.blocks) - 0.06 * (harmful not in m.blocks)] for _, m in cases])
        )

    objective.reason, objective.levels.data[:] = losses, 0
    for _ in range(3):
        objective.after_step(1)
    assert {n: level for n, level in enumerate(objective.levels.data) if level} == {useful: 2, harmful: -1}
    objective.last = [lesson._replace(example=lesson.example._replace(relevant=((0, 1),)))]
    objective.levels.data[:] = 0
    objective.after_step(1)
    assert not objective.levels.data.any()


@pytest.fixture(scope="module")
def reasoner():
    with mock.patch.dict(families.SIZES, tiny=(1, 64)):
        return train("cogltx", planted(32, 0), max_length=32, steps=120, batch_size=4, dropout=0).model


def test_cogltx_finds_a_planted_sentence_without_marks_and_truncation_stays_at_chance(reasoner):
    test = planted(20, 1)
    for (text, label), found in zip(test, tasks.predict(reasoner, [text for text, _ in test])):
        assert (
            found.label == str(label)
            and CLUES[label] in max(found.blocks, key=lambda block: block.score).text
        )
        assert all(text[block.start : block.end] == block.text for block in found.blocks)
    with pytest.warns(TinyctWarning, match="truncated"):
        cut = train("classify", planted(32, 0), max_length=32, steps=120, batch_size=4, dropout=0).model
        cut.max_seq_length = 32
        assert 35 < tasks.evaluate_classifier(cut, planted(200, 1))["accuracy"] < 65


def test_ten_times_the_text_takes_no_more_memory_than_the_text(reasoner):
    def peak(text):
        tracemalloc.start()
        try:
            tasks.predict(reasoner, [text])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def scores(memories, _):  # the model's own memory is bounded by its batch, and only hides the rest
        assert len(memories) <= question_answering.MEMORIES
        return Tensor(np.zeros(sum(len(memory.blocks) for memory in memories)))

    short, long = (" ".join([LONG] * n) for n in (20, 200))
    with (
        mock.patch.object(chunking, "PIECE", 1000),
        mock.patch.dict(vars(reasoner.heads["judge"]), scores=scores),
    ):
        peak(short)
        assert peak(long) - peak(short) < 2 * len(
            long
        )  # a block is a few words here, and has a place and a score


def test_a_reasoner_learns_answers_from_marked_facts_and_the_commands_show_its_blocks(tmp_path, capsys):
    records = [
        {
            "question": f"Who {what}?",
            "answer": who,
            "supporting_facts": [["Farm", n]],
            "context": [["Home", SENTENCES[::3]], ["Farm", SENTENCES[7:9]]],
        }
        for n, (who, what) in enumerate([("My neighbour", "runs"), ("an apple", "eats")])
    ]
    (file := tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert [e.text[slice(*e.relevant[0])] for e in load_documents(file)] == SENTENCES[7:9]
    train("cogltx", file, max_length=56, steps=40, dropout=0, out=tmp_path / "m")
    arguments = [str(tmp_path / "m"), str(file)]
    assert not cli.main(["eval", "answers", *arguments, "--json"])
    assert json.loads(capsys.readouterr().out) == {"f1": 100, "exact_match": 100, "recall": 100}
    assert not cli.main(["predict", *arguments, "--json"])
    assert all(
        fact in str(found["blocks"])
        for fact, found in zip(SENTENCES[7:9], json.loads(capsys.readouterr().out))
    )
    assert not cli.main(["predict", *arguments]) and capsys.readouterr().out.startswith("My neighbour  ")
    assert tasks.predict(Encoder.load(tmp_path / "m"), [{"question": "Who?", "context": ""}])[0].label == ""


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"supporting_facts": [99]}, "example 0: the supporting fact 99 is not in the context"),
        ({"context": [1]}, "a context is a text"),
        ({"answer": None}, "a label or"),
        ({"answer": "zebra"}, "no answer stands in its text"),
    ],
)
def test_a_mistake_in_a_record_is_named(change, cause):
    with pytest.raises(TinyctError, match=cause):
        train("cogltx", [record | change for record in ROWS["question"]], steps=0)


@pytest.mark.parametrize("tokenizer", [TOKENIZER, BYTES], ids=["wordpiece", "bpe"])
def test_every_block_has_its_paragraphs_title_and_an_answer_is_found_behind_it(tokenizer):
    text = f"dog: {LONG}\n\n{SENTENCES[0]}\n\ncat: {LONG}"
    plain, titled = (
        Document("who", text, TruncatingTokenizer(tokenizer, 80), hints) for hints in ([], ["titles"])
    )
    untitled = text.index(f"\n\n{SENTENCES[0]}") + 2
    for n, ids in enumerate(titled.blocks):
        start, _ = titled.blocks.span(n)
        title = "" if start == untitled else "dog" if start < untitled else "cat"
        assert tokenizer.decode(ids).strip().startswith(title) and len(ids) == titled.blocks.sizes[n]
        assert ids[-len(plain.blocks[n]) :] == plain.blocks[n] and (title or ids == plain.blocks[n])
    start = text.rindex("neighbour eats")
    memory = titled.memory(np.flatnonzero(titled.blocks.overlaps([(start, start + 9)])).tolist())
    logits = np.zeros((len(memory.ids), 2))
    logits[rows_of(titled, memory, (start, start + 9)), [0, 1]] = 9
    assert best_span(titled, memory, logits)[0] == "neighbour"


def test_a_saved_reasoner_answers_yes_and_no(tmp_path):
    answers = {"Is it the dog?": "yes", "Is it a cat?": "no", "Who runs?": "horse"}
    context = "Yes. No. The old grey horse runs home."
    records = [{"question": question, "answer": x, "context": context} for question, x in answers.items()]
    train("cogltx", records, max_length=64, steps=120, dropout=0).model.save(tmp_path)
    assert [found.label for found in tasks.predict(Encoder.load(tmp_path), records)] == [*answers.values()]


def test_the_judge_also_learns_from_lone_blocks_and_half_of_those_are_relevant():
    objective, examples = set_up("cogltx", planted(2, 0), tiny_encoder(), max_length=40)
    lessons = objective.prepare(examples[:1] * 100, fold(0, np.arange(100)))
    assert all(len(lesson.judged[-1].blocks) == 1 for lesson in lessons)
    assert 0.4 < np.mean([lesson.relevant[lesson.judged[-1].blocks] for lesson in lessons]) < 0.75
