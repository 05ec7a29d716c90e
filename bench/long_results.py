"""The ways to read a long text, and CogLTX: python bench/long_results.py DATA

Nothing is tuned on the test sets. The sizes are what two cores can do in a few minutes.
"""

import copy
import tracemalloc
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table
from language_results import commonest, main
from tinyct import tasks
from tinyct.data.rows import load_documents, load_examples
from tinyct.tasks import reasoning
from tinyct.text.long import KEEPING, LEARNED, POOLING

MINILM, RANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"
CLUES = ["The committee approved the plan.", "The committee rejected the plan."]


def news(data: Path, **computing: object) -> None:
    train, test = (
        load_examples(data / f"20news-long/{s}.tsv.gz", ["labelled text"]) for s in ("train", "test")
    )
    (texts, labels), n = zip(*train, *test), len(train)
    frozen, known = tinyct.Encoder.load(MINILM, **computing), {}
    embed = frozen.embed  # mean and max read the same chunks
    frozen.embed = lambda x, *a: known.get(x.ids.tobytes()) or known.setdefault(x.ids.tobytes(), embed(x, *a))
    words = tinyct.train("skipgram", data / "wiki-en/train.txt.gz", **computing).model

    def row(method: str) -> list[str]:
        settings = {"long": method, "max_length": 256, "epochs": 8, "lr": 0.01}
        tuned = tinyct.train("classify", train, model=copy.deepcopy(words), **settings).model
        x = None if method in LEARNED else frozen.encode(texts, long=method)
        probed = "" if x is None else f"{tasks.probe(x[:n], labels[:n], x[n:], labels[n:])['linear']:.1f}"
        return [f"`{method}`", probed, f"{tasks.evaluate_classifier(tuned, test)['accuracy']:.1f}"]

    print(f"The commonest label scores {commonest(train, test):.1f}.\n")
    print_table(
        ["Method", "MiniLM and a probe", "Word vectors, tuned"], map(row, KEEPING + POOLING + LEARNED)
    )


def hotpot(data: Path, **computing: object) -> None:
    model, reader = (tinyct.Encoder.load(name, **computing) for name in (RANKER, READER))
    tinyct.train("cogltx", data / "hotpotqa/train.jsonl.gz", model=model, max_length=256, epochs=2)
    test = load_documents(data / "hotpotqa/test.jsonl.gz")

    def row(name: str, choose: reasoning.Choose) -> list[str]:
        read = []

        def noted(encoder, document):
            chosen = choose(encoder, document)
            read.append(" ".join(document.blocks.text_of(n).strip() for n in chosen))
            return chosen

        own = reasoning.evaluate_reasoner(model, test, choose=noted)
        shortened = [example._replace(text=text, relevant=()) for example, text in zip(test, read)]
        other = reasoning.evaluate_reasoner(reader, shortened)
        return [name, *(f"{x:.1f}" for x in (own["recall"], own["f1"], other["f1"]))]

    ways = {"Truncation": lambda _, document: dict.fromkeys(document.run_from(0), 1.0)}
    ways |= {"TF-IDF": reasoning.by_words, "CogLTX": reasoning.by_judge}
    print_table(["Blocks by", "Recall", "F1", "F1 of a SQuAD reader"], (row(*way) for way in ways.items()))


def planted(data: Path, **computing: object) -> None:
    """Wikipedia's sentences, and among them, after the first ten, one that decides the label."""
    sentences, rng = (
        [text for (text,) in load_examples(data / "wiki-sentences/train.txt.gz")],
        np.random.default_rng(0),
    )

    def documents(count: int, length: int = 25) -> list[tuple[str, int]]:
        texts = [[sentences[n] for n in rng.integers(len(sentences), size=length)] for _ in range(count)]
        for n, text in enumerate(texts):
            text.insert(rng.integers(10, length + 1), CLUES[n % 2])
        return [(" ".join(text), n % 2) for n, text in enumerate(texts)]

    def row(objective: str) -> list[str]:
        model.append(tinyct.Encoder.load(MINILM, **computing))
        tinyct.train(objective, train, model=model[-1], max_length=128, steps=180, batch_size=4, lr=1e-4)
        model[-1].max_seq_length = 128
        found = tasks.predict(model[-1], [text for text, _ in test])
        right = np.mean([guess.label == str(label) for guess, (_, label) in zip(found, test)])
        read = np.mean([any("The committee" in block.text for block in guess.blocks) for guess in found])
        return [f"`{objective}`", f"{100 * right:.0f}", f"{100 * read:.0f}"]

    def peak(length: int) -> list[str]:
        ((text, _),) = documents(1, length)
        tracemalloc.start()
        tasks.predict(model[-1], [text])
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return [f"{length:,}", f"{len(text.encode()) / 1024:,.0f}", f"{size / 1024:,.0f}"]

    train, test, model = documents(240), documents(100), []
    print_table(["Objective", "Accuracy", "Read the sentence"], map(row, ["classify", "cogltx"]))
    tasks.predict(
        model[-1], [text for text, _ in documents(1, 100)]
    )  # so that nothing loads within a measure
    print_table(["Sentences", "KiB of text", "Peak KiB allocated"], map(peak, [100, 1000]))


if __name__ == "__main__":
    main([news, hotpot, planted], __doc__)
