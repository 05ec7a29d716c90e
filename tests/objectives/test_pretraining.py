"""What each pretraining objective promises of its samples, and that no prediction sees its target."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CORPUS, TEXTS, allowing, scores_on, set_up, tiny_encoder
from tinyct import Tensor, TinyctWarning, Tokenizer, train
from tinyct.autograd.noise import fold
from tinyct.models.checkpoints import families
from tinyct.models.text_encoder import new_encoder
from tinyct.nn.batch import Batch, join
from tinyct.nn.kv_cache import Mems
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.pretraining.base import Pretraining, pack, targets_of
from tinyct.objectives.pretraining.decoding import translation
from tinyct.objectives.pretraining.electra import draw
from tinyct.objectives.pretraining.ernie2 import ORDERS, SCHEDULES, timetable
from tinyct.objectives.pretraining.xlnet import two_streams
from tinyct.text.pretraining.annotations import BEGINS
from tinyct.text.pretraining.masking import runs
from tinyct.training.pretraining_metrics import evaluate_pretraining

pytestmark = allowing(
    "task is left out", "spans were given", "entity vectors were given", "only ernie2 learns from"
)


NOTHING = np.arange(0)
# Three documents with no word in common, each counting up: a token tells where it came from.
COUNTING = [
    [" ".join(f"w{n}" for n in range(m, m + 5)) for m in range(k, k + 60, 5)] for k in (100, 200, 300)
]


def small(name, data=None, family=families.BERT, **settings):
    return set_up(
        name, data, tiny_encoder(family=family, width=16, intermediate_size=12, head_size=0), **settings
    )


def counting(name, **settings):
    """Also a function from ids to the numbers that they stand for."""
    objective, windows = set_up(name, COUNTING * 2, **{"max_length": 30} | settings)
    tokens = objective.encoder.tokenizer.tokens
    return objective, windows, lambda ids: [int(word[1:]) for word in tokens(ids) if word[1:].isdecimal()]


def samples(objective, windows, count=300):
    return objective.prepare([windows[n % len(windows)] for n in range(count)], fold(0, np.arange(count)))


def restored(sample):
    ids = sample.ids.copy()
    for task in sample.targets.keys() & {"mlm", "word_order"}:
        ids[sample.targets[task][0]] = sample.targets[task][1]
    return ids


def chosen(sample):
    return np.isin(np.arange(len(sample.ids)), sample.targets["mlm"][0])


def logits(objective, sample, task):
    return objective.predict([sample._replace(key=None)])[task][0].data


def consecutive(numbers):
    return numbers == [*range(numbers[0], numbers[0] + len(numbers))]


def halves(sample, ids, numbers):
    return (numbers(ids[sample.segments == n].tolist()) for n in (0, 1))


def test_bert_chooses_15_percent_and_masks_replaces_and_keeps_80_10_and_10_of_those():
    objective, windows, numbers = counting("bert")
    batch, masker = samples(objective, windows, 1000), objective.masker
    for sample in batch:
        ids = restored(sample)
        assert chosen(sample).sum() == max(1, round(0.15 * (len(ids) - 3)))
        assert masker.is_ordinary[sample.targets["mlm"][1]].all()
        assert all(map(consecutive, halves(sample, ids, numbers)))  # so nothing else was changed
    seen, true = join([s.ids[chosen(s)] for s in batch]), join([s.targets["mlm"][1] for s in batch])
    masked, kept = seen == masker.mask_id, seen == true
    assert [masked.mean(), kept.mean()] == pytest.approx([0.8, 0.1], abs=0.025)
    assert masker.is_ordinary[seen[~masked]].all()


@pytest.mark.parametrize(
    ("name", "task", "meanings"),
    [
        ("bert", "next", ["follows", "elsewhere"]),
        ("albert", "order", ["follows", "precedes"]),
        ("structbert", "sentence", ["follows", "precedes", "elsewhere"]),
        ("ernie2", "distance", ["follows", "apart", "elsewhere"]),
    ],
)
def test_a_label_says_how_the_second_segment_stands_to_the_first(name, task, meanings):
    objective, windows, numbers = counting(name)
    objective.mode, found = task, [[] for _ in meanings]
    for sample in samples(objective, windows):
        a, b = halves(sample, restored(sample), numbers)
        near = "follows" if consecutive(a + b) else "precedes" if consecutive(b + a) else "apart"
        found[sample.targets[task][1][0]].append(near if a[0] // 100 == b[0] // 100 else "elsewhere")
    for meaning, each in zip(meanings, found):
        # Each document is there twice, so one in five from "elsewhere" is its copy.
        assert each.count(meaning) / len(each) >= (0.7 if meaning == "elsewhere" else 1)
        assert len(each) == pytest.approx(300 / len(meanings), rel=0.25)


def test_only_the_chosen_rows_are_projected_and_zero_logits_give_log_v():
    objective, windows = small("roberta")
    batch, V = samples(objective, windows, 4), objective.config.vocab_size
    assert objective.predict(batch)["mlm"][0].shape == (sum(chosen(s).sum() for s in batch), V)
    for p in objective.heads["mlm"].parameters():
        p.data[...] = 0
    assert objective.loss(objective.embed(batch), batch).item() == pytest.approx(np.log(V))


@pytest.mark.parametrize("name", ["bert", "albert", "spanbert"])
def test_no_word_is_partly_chosen(name):
    objective, windows = set_up(
        name, CORPUS, vocab_size=70, **{"whole_words": True} if name == "bert" else {}
    )
    pieces = 0
    for sample in samples(objective, windows):
        goes_on = np.char.startswith(objective.encoder.tokenizer.tokens(restored(sample).tolist()), "##")
        goes_on[1:] &= objective.masker.is_ordinary[restored(sample)[:-1]]
        assert (chosen(sample)[1:] == chosen(sample)[:-1])[goes_on[1:]].all()
        assert chosen(sample).sum() <= max(1, round(0.15 * (len(sample.ids) - 2)))
        pieces += (goes_on & chosen(sample)).sum()
    assert pieces > 100


def test_roberta_packs_across_documents_and_draws_new_masks_unless_static():
    def masks(**settings):
        objective, windows = set_up("roberta", CORPUS, max_length=128, vocab_size=400, **settings)
        batch = objective.prepare([windows[0]] * 100, fold(0, np.arange(100)))
        ids = restored(batch[0]).tolist()
        assert 110 < len(ids) <= 128 and objective.encoder.tokenizer.tokens(ids).count("</s>") > 1
        return {tuple(sample.ids) for sample in batch}

    assert len(masks()) == 100 and len(masks(static=True)) == 10


@pytest.mark.parametrize("share", ["all", "attention", "feed-forward"])
def test_what_albert_shares_does_not_grow_with_depth(share, monkeypatch):
    def sizes(layers):
        monkeypatch.setitem(families.SIZES, "tiny", (layers, 64))
        model = OBJECTIVES["albert"](share=share).new_model(TEXTS, "tiny", 100, 32, 0).transformer
        assert model.tokens.weight.shape[1] == 32 and len(model.layers()) == layers
        return [len({id(getattr(block, part)) for block in model.layers()}) for part in ("attention", "mlp")]

    assert sizes(5) == {"all": [1, 1], "attention": [1, 5], "feed-forward": [5, 1]}[share]


def test_spanbert_hides_a_span_as_one_and_predicts_it_from_its_borders_alone():
    objective, windows, _ = counting("spanbert", max_length=64)
    batch = samples(objective, windows)
    for sample in batch:
        for start, stop in runs(chosen(sample)):
            assert len(set(sample.ids[start:stop] == objective.masker.mask_id)) == 1
    assert 2.5 < np.mean([np.diff(span) for s in batch for span in runs(chosen(s))]) < 4.5

    inside = np.concatenate([*map(chosen, batch[:8])])
    states = Tensor(objective.states(pack(batch[:8])).data, requires_grad=True)
    objective.states = lambda _: states
    (objective.predict(batch[:8])["boundary"][0] ** 2).sum().backward()
    borders = (np.roll(inside, 1) | np.roll(inside, -1)) & ~inside
    np.testing.assert_array_equal(states.grad.any(axis=1), borders)


def test_structbert_shuffles_unmasked_trigrams_and_its_targets_restore_the_text():
    objective, windows, numbers = counting("structbert")
    batch, moved = samples(objective, windows), 0
    for sample in batch:
        rows, answers = sample.targets["word_order"]
        assert not chosen(sample)[rows].any() and (np.diff(rows.reshape(-1, 3)) == 1).all()
        np.testing.assert_array_equal(*(np.sort(x.reshape(-1, 3)) for x in (sample.ids[rows], answers)))
        assert all(map(consecutive, halves(sample, restored(sample), numbers)))
        moved += (sample.ids[rows] != answers).sum()
    assert moved > 100


def test_electra_labels_what_differs_from_the_original_and_sends_the_generator_no_gradient():
    objective, windows = small("electra")
    batch, seen, run = samples(objective, windows, 200), [], objective.states
    objective.states = lambda packed: seen.append(packed.ids) or run(packed)
    d, labels = objective.predict(batch)["replaced"]
    np.testing.assert_array_equal(labels, seen[0] != join([*map(restored, batch)]))
    assert 0 < labels.sum() < sum(chosen(s).sum() for s in batch)  # some guesses were right
    d.sum().backward()
    assert objective.generator.tokens is objective.encoder.transformer.tokens
    assert all(p.grad is None for p in objective.generator.blocks[0].parameters())

    for p in [*objective.heads["replaced"].parameters(), *objective.heads["mlm"].parameters()]:
        p.data[...] = 0
    expected = np.log(objective.config.vocab_size) + 50 * np.log(2)
    assert objective.loss(objective.embed(batch), batch).item() == pytest.approx(expected)


def test_electra_draws_by_the_softmax():
    odds = Tensor(np.log(np.tile([1.0, 6.0, 3.0], (1000, 1))))
    assert np.bincount(draw(odds, (np.arange(1000) + 0.5) / 1000)).tolist() == [100, 600, 300]


def test_the_two_streams_for_the_order_3_2_4_1():
    streams = two_streams(np.arange(4), np.array([2, 1, 3, 0]), NOTHING, 0).extra
    sees = streams.key_ranks <= streams.query_ranks[:, None]
    query = sees[4:][np.argsort(streams.positions[4:])]
    assert sees[:4, :4].tolist() == [[1, 1, 1, 1], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 1, 1]]
    assert query[:, :4].tolist() == [[0, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 0]]
    assert not sees[:, 4:].any()


@pytest.mark.parametrize("family", [families.XLNET, families.BERT, families.MPNET])
def test_xlnet_predicts_from_earlier_targets_and_from_no_later_one(family):
    objective, _ = small("xlnet", family=family)
    ids, order, memory = np.arange(10, 17), np.array([4, 1, 5, 2]), np.arange(20, 23)[: objective.reach]
    before = logits(objective, two_streams(ids, order, memory, 4), "permuted")
    for n, place in enumerate(order):
        changed = np.where(np.arange(7) == place, 30, ids)
        after = logits(objective, two_streams(changed, order, memory, 4), "permuted")
        np.testing.assert_array_equal((before != after).any(axis=1), np.arange(4) > n)


def test_xlnet_probabilities_of_all_assignments_sum_to_one():
    objective, _ = small("xlnet", family=families.XLNET)
    both = list(itertools.product(range(objective.config.vocab_size), repeat=2))
    batch = [two_streams(np.array([9, a, 8, b]), np.array([3, 1]), NOTHING, 4) for a, b in both]
    x, answers = objective.predict(batch)["permuted"]
    p = np.exp(x.data[np.arange(len(x)), answers]) / np.exp(x.data).sum(axis=1)
    assert p.reshape(-1, 2).prod(axis=1).sum() == pytest.approx(1)


def test_xlnet_masks_nothing_targets_no_special_token_and_remembers_only_the_text_before():
    objective, windows, numbers = counting("xlnet", max_length=19)
    batch = samples(objective, windows, 50)
    for sample in batch:
        rows, answers = sample.targets["permuted"]
        assert len(rows) and objective.masker.is_ordinary[answers].all()
        assert consecutive(numbers([*sample.extra.memory, *sample.ids[: rows[0]]]))
    assert {len(sample.extra.memory) for sample in batch} == {0, 14}


def test_a_causal_model_over_two_segments_with_memory_equals_one_pass():
    model = tiny_encoder(dtype=np.float64, family=families.XLNET, causal=True).transformer
    ids = np.arange(10, 21)
    first = Batch.pack([ids[:6], ids[:2]])
    second = model(Batch.pack([ids[6:], ids[2:]]), mems=Mems(first, [*model.states(first)]))
    whole = model(Batch.pack([ids])).data
    np.testing.assert_allclose(second.data, np.concatenate([whole[6:], whole[2:]]), atol=1e-10)


def test_splicing_t5s_target_into_its_input_restores_the_text():
    objective, windows, _ = counting("t5", max_length=64, mask_rate=0.25)
    for n, sample in enumerate(samples(objective, windows, 50)):
        source, target = sample.ids[1:-1].tolist(), sample.targets["decoded"][1][:-1].tolist()
        marks = [token for token in target if token in objective.sentinels]
        spans = {a: target[target.index(a) + 1 : target.index(b)] for a, b in itertools.pairwise(marks)}
        text = windows[n % len(windows)].tokens["id"].tolist()
        assert [piece for token in source for piece in spans.get(token, [token])] == text
        assert marks == objective.sentinels[: len(marks)] and target[-1] == marks[-1] and all(spans.values())
        assert sum(map(len, spans.values())) == round(0.25 * len(text))


def test_seq2seq_hides_30_percent_and_asks_for_the_whole_text_or_the_second_of_a_pair():
    objective, windows, numbers = counting("seq2seq", max_length=64)
    for sample in samples(objective, windows, 20):
        source, target = numbers(sample.ids.tolist()), numbers(sample.targets["decoded"][1].tolist())
        assert consecutive(target) and set(source) < set(target) and source != sorted(source)
        assert len(target) - len(source) == round(0.3 * len(target))
    objective, pairs = small("seq2seq", [tuple(TEXTS[:2])])
    (sample,), encode = samples(objective, pairs, 1), objective.encoder.tokenizer.encode
    assert sample.ids.tolist() == encode(TEXTS[0])
    assert sample.targets["decoded"][1].tolist() == encode(TEXTS[1])[1:]


def test_a_decoder_sees_its_source_and_no_target_from_its_own_on():
    objective, _ = small("t5", family=families.T5)
    source, target = np.arange(10, 15), np.arange(20, 25)
    before = logits(objective, translation(objective.encoder.tokenizer, source, target), "decoded")
    assert (
        before != logits(objective, translation(objective.encoder.tokenizer, source + 1, target), "decoded")
    ).all()
    for n in range(5):
        after = logits(
            objective,
            translation(objective.encoder.tokenizer, source, target + (np.arange(5) == n)),
            "decoded",
        )
        np.testing.assert_array_equal((before != after).any(axis=1), np.arange(6) > n)


ANNOTATED = [
    {
        "text": f"{text} the old horse {text}",
        "entities": [[len(text) + 1, len(text) + 14, "Horse"]],
        "phrases": [[0, 7]],
    }
    for text in TEXTS
]


@pytest.mark.parametrize("stage", ["phrase", "entity"])
def test_ernie_chooses_the_users_spans_first_and_whole(stage):
    objective, windows = set_up("ernie", ANNOTATED * 2, max_length=64, mask_rate=0.3)
    objective.mode, whole = stage, 0
    for n, sample in enumerate(samples(objective, windows, 48)):
        marks = objective.add_special_tokens(windows[n % len(windows)].tokens)[0][stage]
        ((start, stop),) = runs(marks > 0, marks == BEGINS)
        assert len(set(chosen(sample)[start:stop])) == 1
        whole += chosen(sample)[start]
    assert whole == 48


def test_ernie_goes_through_its_stages_with_dialogue_between():
    objective, windows = small("ernie")
    modes = [objective.at_step(step, 12) or objective.mode for step in range(12)]
    assert modes[::2] == ["token"] * 2 + ["phrase"] * 2 + ["entity"] * 2 and set(modes[1::2]) == {"dialogue"}
    batch = samples(objective, windows)
    assert {tuple(role for role, _ in itertools.groupby(s.extra)) for s in batch} == {(1, 2), (1, 2, 1)}
    assert np.mean([sample.targets["fake"][1] for sample in batch]) == pytest.approx(0.5, abs=0.1)


@given(tasks=st.integers(1, 7), steps=st.integers(1, 500), schedule=st.sampled_from(SCHEDULES))
def test_ernie2_gives_every_task_as_many_steps(tasks, steps, schedule):
    counts = np.bincount(timetable(tasks, steps, schedule), minlength=tasks)
    assert counts.sum() == steps and np.ptp(counts) <= 1


def test_ernie2_keeps_practising_earlier_tasks():
    stages = np.split(timetable(4, 200, "continual"), [20, 60, 120])
    counts = [np.bincount(stage, minlength=4).tolist() for stage in stages]
    assert counts == [[20, 0, 0, 0], [10, 30, 0, 0], [10, 10, 40, 0], [10, 10, 10, 50]]


def test_ernie2_reorders_by_its_label():
    objective, windows, numbers = counting("ernie2")
    objective.mode, tokenizer = "reorder", objective.encoder.tokenizer
    for sample in samples(objective, windows, 60):
        parts = np.split(sample.ids, np.flatnonzero(sample.ids == tokenizer.encode("")[-1])[:-1])
        order = np.argsort(ORDERS[sample.targets["reorder"][1][0]])
        assert len(parts) == len(order) and consecutive(numbers(join([parts[n] for n in order]).tolist()))


def test_ernie2_shows_neither_the_capitals_nor_the_connective_that_it_asks_about():
    cased = Tokenizer.train(CORPUS + [line.lower() for line in CORPUS], 300, lowercase=False)
    model = new_encoder(cased, "tiny", 64, 0)
    objective, windows = set_up("ernie2", CORPUS, model, max_length=64)
    tokens, objective.mode = model.tokenizer.tokens, "capital"
    for sample in samples(objective, windows, 10):
        rows, answers = sample.targets["capital"]
        words = np.array(tokens(sample.ids[rows].tolist()))
        assert "".join(words).islower() and answers.any()
        assert set(words[answers == 1]) <= {"then", "but", "now", "anna", "bell", "old", "tom", "new", "york"}
    objective.mode, labels = "discourse", set()
    for sample in samples(objective, windows, 30):
        assert tokens(sample.ids[sample.segments == 1].tolist())[0] in ("Anna", "Old", "New")
        labels |= {*sample.targets["discourse"][1]}
    assert labels == {0, 3}  # contrast and time


def test_a_hidden_entity_is_asked_for_and_reaches_no_token(tmp_path):
    (tmp_path / "kg.txt").write_text("2 3\nhorse 1 2 3\ncow 0 1 0\n")
    objective, windows = small("ernie-entities", ANNOTATED, vectors=tmp_path / "kg.txt")
    batch = [sample._replace(key=None) for sample in samples(objective, windows, 400)]
    hidden = [s for s in batch if len(s.targets["entity"][0]) and not len(s.extra.rows)]
    shown = [s for s in batch if len(s.extra.rows)]
    asked = sum(len(s.targets["entity"][0]) for s in batch)
    assert sum(len(s.extra.rows) for s in shown) / asked == pytest.approx(0.85, abs=0.06)

    some, cut = [hidden[0], shown[0]], len(hidden[0].ids)
    entities, model = objective.entities, objective.encoder.transformer
    *_, before = entities.states(model, pack(some), [sample.extra for sample in some], None)
    entities.vectors = -entities.vectors
    *_, after = entities.states(model, pack(some), [sample.extra for sample in some], None)
    changed = (before.data != after.data).any(axis=1)
    assert not changed[:cut].any() and changed[cut:].any()
    np.testing.assert_allclose(before.data[:cut], model(pack(some[:1])).data, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("ernie", ["collocations stand in", "capitalised words stand in", "dialogue task is left out"]),
        ("ernie2", ["collocations", "capitalised words", "relevance task is left out"]),
        ("ernie-entities", ["capitalised words stand in", "from the words around its mentions"]),
    ],
)
def test_on_plain_text_ernie_says_what_it_derived_and_left_out(name, notes):
    with pytest.warns(TinyctWarning) as caught:
        train(name, CORPUS, steps=0)
    assert all(note in str(warning.message) for note, warning in zip(notes, caught, strict=True))


@pytest.mark.parametrize("name", [name for name, kind in OBJECTIVES.items() if issubclass(kind, Pretraining)])
def test_chinese_and_the_shortest_texts_train_and_are_evaluated(name):
    chinese = ["北京是中国的首都。", "然而上海比北京更大。", "", "猫。"] * 3
    for data in chinese, ["a"]:
        held_out = [line[::-1] for line in data if line[2:]] or ["a a"]
        last = train(name, data, steps=7, batch_size=3, max_length=16, vocab_size=300, eval=held_out)[-1]
        assert np.isfinite([*last.values()]).all()
        assert data == ["a"] or any(key.endswith("_baseline_loss") for key in last)


def test_pretraining_beats_the_unigram_baseline_on_masked_positions():
    first, last = (
        scores_on(model, "roberta", CORPUS * 8, max_length=32)
        for steps in (0, 150)
        for model in [train("roberta", CORPUS * 8, steps=steps, max_length=32, vocab_size=400, lr=3e-3).model]
    )
    baseline = first["mlm_masked_baseline_loss"]
    assert last["mlm_masked_loss"] < last["mlm_masked_baseline_loss"] == baseline < first["mlm_masked_loss"]


def test_a_model_that_only_copies_does_not_beat_the_baseline():
    objective, windows, _ = counting("structbert", shuffle_rate=0.2)

    def copying(batch):
        predictions = {}
        for task in "mlm", "word_order":
            rows, answers = targets_of(task, batch)
            shown = np.eye(objective.config.vocab_size)[pack(batch).ids[rows]] * objective.masker.is_ordinary
            predictions[task] = Tensor(np.log(objective.unigram() + shown)), answers
        return predictions

    objective.predict = copying
    scores, losses = evaluate_pretraining(objective, [*windows] * 8)
    for task in "mlm", "word_order":
        assert scores[f"{task}_accuracy"] == pytest.approx(scores[f"{task}_baseline_accuracy"], abs=1)
        assert scores[f"{task}_accuracy"] > 5 and scores[f"{task}_loss"] >= scores[f"{task}_baseline_loss"]
    assert scores["mlm_masked_loss"] == pytest.approx(scores["mlm_masked_baseline_loss"])
    assert scores["word_order_moved_accuracy"] == 0
    assert next(iter(losses)) == "mlm_masked_loss"  # it decides which model is the best


@pytest.mark.parametrize("name", ["bert", "roberta", "albert", "electra"])
def test_a_new_masked_model_attends_to_its_neighbours_and_another_does_not(name):
    def nearness(objective):
        model = train(objective, COUNTING if objective == name else COUNTING[0], steps=0).model
        weights = model.attention_weights(" ".join(COUNTING[0][:8]))[0].mean(axis=0)
        return weights.diagonal(1).mean() / weights.diagonal(20).mean()

    assert nearness(name) > 1.3 and nearness("simcse") == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name, family", [("gpt", families.GPT2), ("seq2seq", families.T5)])
def test_r_drop_adds_the_disagreement_of_two_passes_and_nothing_without_dropout(name, family):
    def loss(**settings):
        objective, windows = small(name, family=family, **settings)
        batch = samples(objective, windows, 4)
        return objective.loss(objective.embed(batch), batch).item()

    assert loss(r_drop=3, dropout=0) == pytest.approx(2 * loss(dropout=0))
    one, two, three = (loss(r_drop=alpha) for alpha in (1, 2, 3))
    assert two - one == pytest.approx(three - two) and two > one + 1e-3
