"""GPT and its four formats; generation with a cache; sampling; and prompting."""

import json
from collections import Counter
from unittest import mock

import numpy as np
import pytest

from helpers import CORPUS, ROWS, TEXTS, WHAT, scores_on, set_up, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, cli, nn, tasks, train
from tinyct.autograd.noise import fold
from tinyct.data.examples import load_examples
from tinyct.models.architectures.gpt_task import DELIMITER, END, LAYOUTS, START
from tinyct.models.checkpoints import families
from tinyct.nn.batch import Batch
from tinyct.nn.block import Encoded
from tinyct.tasks.evaluation import prompting
from tinyct.tasks.inference import generate
from tinyct.tasks.inference.generate import DecodingState, Sampler

RHYME = "one two, buckle my shoe; three four, 狗 at the door."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A GPT that knows the rhyme by heart."""
    out = tmp_path_factory.mktemp("gpt")
    train(
        "gpt",
        [RHYME, ""] * 40,
        steps=60,
        batch_size=4,
        max_length=64,
        vocab_size=275,
        lr=3e-3,
        dropout=0,
        out=out,
    )
    return out


def writing(family=families.GPT2, head="lm", **settings):
    model = tiny_encoder(family=family, **settings)
    model.head(head, nn.normal(0, 0.2))
    return model


def test_each_token_is_predicted_once_from_those_before_it_and_documents_are_kept_apart():
    objective, windows = set_up("gpt", CORPUS, max_length=20, vocab_size=300)
    samples = objective.prepare([*windows], fold(0, np.arange(len(windows))))
    answers, end = np.concatenate([sample.targets["next"][1] for sample in samples]), objective.end_id
    assert (
        np.array_equal(answers[answers != end], objective.corpus.tokens["id"][1:])
        and sum(answers == end) == 3
    )
    assert np.array_equal(np.concatenate([sample.ids for sample in samples])[1:], answers[:-1])
    assert max(len(sample.ids) for sample in samples) <= 20
    changed = samples[0]._replace(ids=np.concatenate([samples[0].ids[:5], samples[0].ids[5:] + 1]))
    a, b = (objective.predict([sample])["next"][0].data for sample in (samples[0], changed))
    assert np.array_equal(a[:5], b[:5]) and (a[5] != b[5]).any()


@pytest.mark.parametrize(
    "task, expected",
    [
        ("classification", ["<a>"]),
        ("entailment", ["<a$b>"]),
        ("similarity", ["<a$b>", "<b$a>"]),
        ("choice", ["<a$b>", "<a$c>"]),
    ],
)
def test_each_format_writes_out_its_task(task, expected):
    texts = ("a", "b", "c")[: {"classification": 1, "choice": 3}.get(task, 2)]
    objective, examples = set_up(
        "gpt", [(*texts, 0), (*texts, 1)], tiny_encoder(family=families.GPT2), task=task
    )
    names = {START: "<", DELIMITER: "$", END: ">"} | {objective.encoder.tokenizer.id_of(x): x for x in "abc"}
    ((sequences, _, _),) = objective.prepare(examples[:1], fold(0, 0))
    assert ["".join(names[token] for token in ids) for ids, _ in sequences] == expected


def test_the_loss_adds_half_of_the_language_models():
    objective, examples = set_up(
        "gpt", ROWS["labelled text"], tiny_encoder(family=families.GPT2), task="classification"
    )
    batch = objective.prepare(examples, fold(0, np.arange(12)))
    label, following = (nn.cross_entropy(x, targets=y).item() for x, y in objective.predict(batch).values())
    assert objective.loss(objective.embed(batch), batch).item() == pytest.approx(label + following / 2)


@pytest.mark.parametrize("concatenate", [False, True])
def test_similarity_is_symmetric_even_when_cut_unless_it_concatenates(concatenate):
    settings = {"task": "similarity", "concatenate": concatenate, "steps": 0}
    model = train("gpt", ROWS["labelled pair"], model=tiny_encoder(family=families.GPT2), **settings).model
    for pair in (TEXTS[0], TEXTS[5]), (" ".join(TEXTS), " ".join(TEXTS[::-1])):
        one, other = tasks.predict(model, [pair, pair[::-1]])
        assert (one.scores == pytest.approx(other.scores, abs=1e-6)) != concatenate


@pytest.mark.parametrize("task", LAYOUTS)
def test_each_format_is_learned_saved_and_predicted_from_a_file(task, tmp_path, capsys):
    rows = ROWS[LAYOUTS[task]]
    header = {2: ["text"], 3: ["sentence1", "sentence2"], 5: ["premise", "choice1", "choice2", "choice3"]}[
        len(rows[0])
    ]
    (file := tmp_path / "rows.tsv").write_text(
        "\n".join("\t".join(map(str, row)) for row in [[*header, "label"], *rows])
    )
    settings = {
        "model": tiny_encoder(family=families.GPT2),
        "steps": 50,
        "lr": 3e-3,
        "dropout": 0,
        "out": tmp_path / "m",
    }
    model = train("gpt", file, task=task, **settings).model
    assert scores_on(model, "gpt", file, task=task)["accuracy"] == 100
    assert cli.main(["predict", str(tmp_path / "m"), str(file), "--json"]) == 0
    assert [found["label"] for found in json.loads(capsys.readouterr().out)] == [str(row[-1]) for row in rows]


def test_one_reading_of_the_labels_must_fit_every_row(tmp_path):
    def answers(*rows, **flags):
        (file := tmp_path / "rows.csv").write_text(
            "question,choice1,choice2,choice3,answer\n" + "\n".join(rows)
        )
        return [row[1 + int(row[-1])] for row in load_examples(file, ["choice"], **flags)]

    assert answers("6 + 6?,11,12,13,12", "1 + 1?,2,3,4,2") == ["12", "2"]
    with pytest.raises(TinyctError, match="--choice-label index or --choice-label text"):
        answers("1 + 1?,2,3,4,2")
    assert answers("1 + 1?,2,3,4,2", choice_label="text") == ["2"]
    with pytest.raises(TinyctError, match="line 3: the label 'Sun'"):
        answers("Why?,Wind,Sun,Rain,B", "How?,Wind,Sun,Rain,Sun")


def test_choices_are_read_by_name_or_by_flag_and_a_label_in_any_of_its_forms(tmp_path):
    (file := tmp_path / "rows.csv").write_text(
        "question,notes,premise,option_a,option_b,label\n"
        "cause,it is B,It fell.,Wind,Sun,B\neffect,checked,It rose.,Joy,Rain,a\n"
    )
    assert load_examples(file, ["choice"]) == [
        ("It fell. cause", "Wind", "Sun", "1"),
        ("It rose. effect", "Joy", "Rain", "0"),
    ]
    assert load_examples(file, ["choice"], column=["premise", 4, 5, 6])[0] == ("It fell.", "Wind", "Sun", "1")
    file.write_text("premise,choice1,choice2,label\nIt fell.,Wind,Sun,2\n")
    with pytest.raises(TinyctError, match="line 2: the label '2' is not an index from 0 to 1"):
        load_examples(file, ["choice"])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"family": families.T5, "head": "decoder", "max_distance": 20},
        {"family": families.ROBERTA, "head": "decoder"},
    ],
    ids=["gpt2", "t5", "roberta"],
)
def test_the_cache_gives_the_logits_and_the_text_of_reading_all_again(settings):
    model = writing(**settings)
    writer, ids = generate.start(model, TEXTS[2])
    first, body, decoder, fork = len(ids), model.transformer, model.heads.get("decoder"), writer.branch()
    for _ in range(22):
        source = Batch.pack([model.tokenizer.encode(TEXTS[2])])
        states = (
            decoder.states(Batch.pack([ids]), Encoded(body(source), source.offsets), body.tokens)
            if decoder
            else body(Batch.pack([ids]))
        )
        want = (decoder or model.heads["lm"])(states, body.tokens).data
        np.testing.assert_allclose(writer.read(ids[len(writer.cache.ids) :])[0], want[-1], atol=1e-4)
        ids.append(int(want[-1].argmax()))
    fork.read(ids[:3])
    np.testing.assert_allclose(fork.read(ids[3:-1], 9), want[-9:], atol=1e-4)
    written = ids[first : [*ids, model.end_id].index(model.end_id)]
    text = tasks.generate(model, TEXTS[2], greedy=True, max_tokens=22)
    assert text.strip().replace("#", "") == model.tokenizer.decode(written, True).replace("#", "") != ""


def test_text_is_streamed_in_whole_characters_and_stops_at_the_end_token(folder, capsys):
    model, pieces = Encoder.load(folder), []
    assert len(model.tokenizer.encode_without_special_tokens("狗")) > 1
    text = tasks.generate(model, "one two,", greedy=True, max_tokens=60, callback=pieces.append)
    assert "one two," + text == RHYME and "".join(pieces) == text and len(pieces) > 5
    assert cli.main(["generate", str(folder), "one two,", "--greedy", "--max-tokens", "60"]) == 0
    assert capsys.readouterr().out == RHYME + "\n"
    assert (
        cli.main(
            ["generate", str(folder), "", "--top-p", "0.5", "--seed", "1", "--max-tokens", "60", "--json"]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["text"].strip() == RHYME


@pytest.mark.parametrize(
    "settings, expected",
    [
        ((1, 0, 1), [1, 5, 4]),
        ((0.5, 0, 1), [1, 25, 16]),
        ((1, 2, 1), [0, 5, 4]),
        ((1, 0, 0.6), [0, 5, 4]),
        ((1, 0, 0.4), [0, 1, 0]),
        ((1e-320, 9, 1), [0, 1, 0]),
        ((0, 0, 1), [0, 1, 0]),
    ],
)
def test_sampling_has_the_stated_distribution(settings, expected):
    rng, sampler = np.random.default_rng(0), Sampler(*settings)
    drawn = Counter(sampler(np.log([0.1, 0.5, 0.4]), rng) for _ in range(1500))
    assert [drawn[n] / 1500 for n in range(3)] == pytest.approx(np.divide(expected, sum(expected)), abs=0.035)
    assert set(drawn) == set(np.flatnonzero(expected))


def test_a_seed_decides_the_text_and_limits_and_mistakes_are_named():
    model = writing()
    a, b, c = (tasks.generate(model, "the", seed=seed, max_tokens=9) for seed in (1, 1, 2))
    assert a == b != c
    with pytest.warns(TinyctWarning, match="limit of 1,024 tokens"):
        tasks.generate(model, "a " * 1023, greedy=True)
    mistakes = [
        ({"prompt": "a " * 1025}, "longer than"),
        ({"top_p": 0}, "top_p"),
        ({"temperature": -1}, "temperature"),
    ]
    for settings, cause in [*mistakes, ({"encoder": tiny_encoder()}, "cannot write")]:
        with pytest.raises(TinyctError, match=cause):
            tasks.generate(**{"encoder": model, "prompt": "a"} | settings)
    with pytest.raises(TinyctError, match="needs a causal model"):
        train("gpt", CORPUS, model=tiny_encoder())


def test_a_summed_score_is_the_log_probability_of_prompt_and_answer_less_that_of_the_prompt():
    model = writing()

    def log_p(ids):
        logits = model.heads["lm"](model.transformer(Batch.pack([ids[:-1]])), model.transformer.tokens)
        return -nn.cross_entropy(logits, targets=np.array(ids[1:])).item() * (len(ids) - 1)

    prompt, answers = (
        model.tokenizer.encode_without_special_tokens(TEXTS[0]),
        [[9], *map(model.tokenizer.encode_without_special_tokens, WHAT)],
    )
    scores = [x.sum() for x in prompting.log_probabilities(DecodingState(model), prompt, answers)]
    assert scores == pytest.approx([log_p(prompt + answer) - log_p(prompt) for answer in answers], abs=1e-3)


def test_a_prompt_is_instruction_examples_and_query_and_only_examples_are_dropped():
    def prompts(model, **settings):
        with mock.patch.object(prompting, "log_probabilities", wraps=prompting.log_probabilities) as spy:
            tasks.evaluate_prompting(
                model, [("the cat", 1)], examples=[("a dog", 0)] * 9 + [("an apple", 1)], **settings
            )
        writer, ids, answers = spy.call_args.args
        return [model.tokenizer.decode(each) for each in (writer.cache.ids + ids, *answers)]

    settings = {"instruction": "now", "template": "{} then", "words": {0: "runs", 1: "sleeps"}}
    first, second = "a dog then runs", "an apple then sleeps"
    assert prompts(writing(), shots=0, **settings) == ["now the cat then", "runs", "sleeps"]
    assert prompts(writing(), shots=2, **settings)[0] in [
        f"now {a} {b} the cat then" for a, b in [(first, second), (second, first)]
    ]
    with pytest.warns(TinyctWarning, match="fewer than 9 examples"):
        crowded = prompts(writing(positions=20), shots=9, **settings)[0]
    assert crowded.startswith("now a") and crowded.endswith("the cat then")
    with pytest.raises(TinyctError, match="longer than the model's 3 tokens"):
        prompts(writing(positions=3), shots=1, **settings)


def test_prompting_finds_what_the_model_knows_and_changes_no_weight(folder, tmp_path, capsys):
    (file := tmp_path / "rows.tsv").write_text(
        "premise\tchoice1\tchoice2\tlabel\n"
        "one two,\tbuckle my\tthe door\t0\none two, buckle\tfour\tmy shoe\t1\n"
    )
    assert cli.main(["eval", "prompt", str(folder), str(file), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"accuracy": 100, "baseline": 50}
    model = writing(families.T5, "decoder")
    before = [p.data.copy() for p in model.parameters()]
    assert tasks.evaluate_prompting(model, ROWS["labelled pair"][:3], summed=True)[
        "baseline"
    ] == pytest.approx(100 / 3)
    assert all(np.array_equal(p.data, old) for p, old in zip(model.parameters(), before))
