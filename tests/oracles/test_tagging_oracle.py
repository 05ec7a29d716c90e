"""Token vectors, a tagger's logits, entities and training, beside transformers'."""

import functools

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import tinyct
from helpers import ROWS
from tinyct.models.token_classification import all_tag_logits

NER = "dslim/bert-base-NER"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "  Zoë Baird and Jean-Luc Dupont flew 😀 to São Paulo, not 北京.",
    "İbrahim\u200b works at Škoda  in\tMladá Boleslav",
]


@functools.cache
def pipeline():
    return transformers.pipeline("ner", NER, aggregation_strategy="first", device="cpu")


@functools.cache
def their_logits(text):
    """The ids, and the logits of each word's first token."""
    tokens = pipeline().tokenizer(text, return_tensors="pt")
    with torch.no_grad():
        return tokens["input_ids"][0].tolist(), pipeline().model(**tokens).logits[0, firsts(tokens)].numpy()


def firsts(tokens, n=0):
    words = tokens.word_ids(n)
    return [words.index(word) for word in sorted(set(words) - {None})]


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_ids_and_logits(kernels, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    tagger = tinyct.Encoder.load(NER)
    for words, logits in all_tag_logits(tagger, map(tagger.tokenizer.words, TEXTS)):
        ids, expected = their_logits(words.text)
        assert tagger.tokenizer.join(words.ids)[0] == ids
        np.testing.assert_allclose(logits, expected, atol=1e-4, rtol=0)


def test_entities_are_the_pipelines():
    for found, expected in zip(tinyct.tasks.predict(tinyct.Encoder.load(NER), TEXTS), pipeline()(TEXTS)):
        assert len(found) >= 3
        assert [(x.label, x.start, x.end) for x in found] == [
            (x["entity_group"], x["start"], x["end"]) for x in expected
        ]
        assert [x.score for x in found] == pytest.approx([x["score"] for x in expected], abs=1e-4)


@pytest.mark.parametrize("name", [MINILM, "distilbert/distilgpt2", "google-t5/t5-small"])
def test_a_word_lies_where_the_oracle_puts_its_tokens(name):
    """Uncased WordPiece, byte-level BPE and Unigram."""
    ours, oracle = tinyct.Tokenizer.load(name), transformers.AutoTokenizer.from_pretrained(name)
    for text in [*TEXTS, "ÉCOLE ﬁne ẞ 서울 ＡＢＣ 東京タワー, ½ 👨\u200d👩\u200d👧 ok"]:
        words = ours.words(text)
        tokens = oracle(text, add_special_tokens=False, return_offsets_mapping=True)
        assert words.ids == tokens["input_ids"]
        for (start, end), first, after in zip(words.spans, words.firsts, [*words.firsts[1:], None]):
            offsets = tokens["offset_mapping"][first:after]
            begin = offsets[0][0]
            covered = text[begin : max(stop for _, stop in offsets)]
            assert start == begin + len(covered) - len(covered.lstrip()), (text, covered)
            assert text[start:end].strip("\u200b") == covered.strip().strip("\u200b").strip()


def test_training_follows_pytorch_and_the_folder_opens_there(tmp_path):
    rows = [*ROWS["tagged"][::4], (["Zoë's", "greyhound", "naps"], ["B-WHO", "I-WHO", "O"])]
    steps, lr = 5, 1e-4
    tinyct.train("tag", rows, model=MINILM, steps=0).model.save(tmp_path / "start")
    model = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path / "start").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")
    tokens = tokenizer(
        [words for words, _ in rows], is_split_into_words=True, padding=True, return_tensors="pt"
    )
    labels = torch.full_like(tokens["input_ids"], -100)
    for n, (_, tags) in enumerate(rows):
        labels[n, firsts(tokens, n)] = torch.tensor([model.config.label2id[tag] for tag in tags])
    optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=0, fused=True)
    schedule, records = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps), []
    for _ in range(steps):
        loss = model(**tokens, labels=labels).loss
        loss.backward()
        records.append((loss.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    history = tinyct.train("tag", rows, model=tmp_path / "start", steps=steps, lr=lr, dropout=0)
    np.testing.assert_allclose([(r["loss"], r["grad_norm"]) for r in history], records, rtol=1e-3)
    assert records[-1][0] < 0.9 * records[0][0]

    history.model.save(tmp_path / "end")
    saved = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path / "end").eval()
    ours = all_tag_logits(history.model, (history.model.tokenizer.words(words) for words, _ in rows))
    expected = saved(**tokens).logits[labels >= 0].detach()
    np.testing.assert_allclose(np.concatenate([logits for _, logits in ours]), expected, atol=1e-4, rtol=0)


def test_token_vectors_are_those_of_sentence_transformers():
    options = {"output_value": "token_embeddings", "prompt": "query: "}
    ours, theirs = tinyct.Encoder.load(MINILM), SentenceTransformer(MINILM, device="cpu")
    for a, b in zip(
        ours.encode([*TEXTS, ""], **options), theirs.encode([*TEXTS, ""], **options), strict=True
    ):
        np.testing.assert_allclose(a, b, atol=1e-4, rtol=0)
