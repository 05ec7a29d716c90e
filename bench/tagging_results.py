"""Entity F1 of `train tag` and of the same in PyTorch, on WNUT-17: python bench/tagging_results.py DATA

Both start from one folder, so from one head, and take the same batches. PyTorch's side has transformers'
tokenizer, and its own alignment and scoring. The untrained head is the control.
"""

import argparse
import gzip
import itertools
import json
import math
import os
import re
import tempfile
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table

WARMUP = 0.1
MAX_LENGTH = 512  # no sentence of WNUT-17 is longer, so PyTorch's side needs no windows


def read(path: Path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [(row["tokens"], row["tags"]) for row in map(json.loads, lines)]


def ours(start: str, train, test, o):
    history = tinyct.train(
        "tag", train, model=tinyct.Encoder.load(start, threads=o.threads), epochs=o.epochs, lr=o.lr,
        batch_size=o.batch_size, max_length=MAX_LENGTH, warmup=WARMUP, freeze=o.freeze, dropout=o.dropout,
        seed=o.seed, progress=True,
    )  # fmt: skip
    return tinyct.tasks.evaluate_tags(history.model, test), [record["loss"] for record in history]


def pytorch(start: str, train, test, o):
    import torch
    import transformers

    torch.set_num_threads(o.threads)
    torch.manual_seed(o.seed)
    rates = "hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"
    dropout = {} if o.dropout is None else dict.fromkeys(rates, o.dropout)
    model = transformers.AutoModelForTokenClassification.from_pretrained(start, **dropout).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(o.model)
    if o.freeze is not None:
        for part in model.bert.embeddings, model.bert.encoder.layer[: o.freeze]:
            part.requires_grad_(False)

    def logits(rows):
        """At each word's first token. The sentences share one row behind a mask, which spares the padding."""
        words = [[x if tokenizer.tokenize(x) else tokenizer.unk_token for x in words] for words, _ in rows]
        tokens = tokenizer(words, is_split_into_words=True)
        places = [(n, place) for n, ids in enumerate(tokens["input_ids"]) for place in range(len(ids))]
        sentences, positions = torch.tensor(places).T
        is_first = [
            word is not None and word != before
            for n in range(len(rows))
            for before, word in itertools.pairwise([None, *tokens.word_ids(n)])
        ]
        ids = torch.tensor([[*itertools.chain(*tokens["input_ids"])]])
        mask = sentences[None, None, :, None] == sentences
        return model(ids, mask, torch.zeros_like(ids), positions[None]).logits[0, torch.tensor(is_first)]

    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, o.lr, weight_decay=0, fused=True)
    steps = o.epochs * math.ceil(len(train) / o.batch_size)
    rising = round(WARMUP * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: (n + 1) / (rising + 1) if n < rising else (steps - n) / (steps - rising)
    )
    losses = []
    for epoch in range(o.epochs):
        order = np.random.default_rng([o.seed, epoch]).permutation(len(train))
        for first in range(0, len(train), o.batch_size):
            rows = [train[n] for n in order[first : first + o.batch_size]]
            targets = torch.tensor([model.config.label2id[tag] for _, tags in rows for tag in tags])
            loss = torch.nn.functional.cross_entropy(logits(rows), targets)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            losses.append(loss.item())

    model.eval()
    with torch.inference_mode():
        best = torch.cat([logits(test[n : n + 8]).argmax(1) for n in range(0, len(test), 8)]).tolist()
    guesses = (model.config.id2label[n] for n in best)
    predicted = entities([[next(guesses) for _ in words] for words, _ in test])
    gold = entities([tags for _, tags in test])
    right = 100 * len(predicted & gold)
    scores = 2 * right / (len(predicted) + len(gold)), right / max(len(predicted), 1), right / len(gold)
    return dict(zip(("f1", "precision", "recall"), scores)), losses


def entities(sentences):
    """A B or a stray I, and then every I of its type."""
    found = set()
    for n, tags in enumerate(sentences):
        line = "".join(f"{place}:{tag} " for place, tag in enumerate(tags))
        for match in re.finditer(r"(\d+):[BI]-(\S+) (?:\d+:I-\2 )*", line):
            found.add((n, match[1], match[2], match[0].count(" ")))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--sentences", type=int, help="train on so many, drawn once (default: all)")
    parser.add_argument("--test-sentences", type=int, help="score the first so many (default: all)")
    parser.add_argument("--control-sentences", type=int, help="likewise, for the untrained head")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument("--freeze", type=int, help="the embeddings and so many layers")
    parser.add_argument("--dropout", type=float, help="0 leaves nothing random between the two")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    o = parser.parse_args()
    train = read(o.data / "wnut17/train.jsonl.gz")
    train = [train[n] for n in sorted(np.random.default_rng(0).permutation(len(train))[: o.sentences])]
    test = read(o.data / "wnut17/test.jsonl.gz")[: o.test_sentences]
    print(f"{o.model}: {len(train):,} training sentences, {o.epochs} epochs\n")
    curves = []

    def row(name, sentences, scores, losses=()):
        curves.append(losses)
        last = f"{np.mean(losses[-20:]):.4f}" if losses else ""
        return name, f"{len(sentences):,}", *(f"{x:.2f}" for x in scores.values()), last

    def rows(start):
        yield row("tinyct", test, *ours(start, train, test, o))
        yield row("PyTorch", test, *pytorch(start, train, test, o))
        some = test[: o.control_sentences]
        yield row(
            "Untrained", some, tinyct.tasks.evaluate_tags(tinyct.Encoder.load(start, threads=o.threads), some)
        )

    with tempfile.TemporaryDirectory() as start:
        tinyct.train("tag", train, model=o.model, steps=0, max_length=MAX_LENGTH, seed=o.seed).model.save(
            start
        )
        print_table(
            ["Model", "Test sentences", "F1", "Precision", "Recall", "Loss, last 20 steps"], rows(start)
        )
    gap = np.abs(np.subtract(*curves[:2])).max()
    print(f"Over {len(curves[0])} steps, the two losses differ by at most {gap:.2g}.")


if __name__ == "__main__":
    main()
