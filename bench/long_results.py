"""The ways to read a long text, and CogLTX: python bench/long_results.py DATA

Nothing is tuned on the test sets. The sizes are what two cores can do in a few minutes.
"""

import copy
from pathlib import Path

import tinyct
from harness import print_table
from language_results import commonest, main
from tinyct import tasks
from tinyct.data.examples import load_examples
from tinyct.data.long_documents import load_documents
from tinyct.tasks.inference import question_answering
from tinyct.text.long_text import KEEPING, LEARNED, POOLING

MINILM, RANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"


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
    train = data / "hotpotqa/train.jsonl.gz"
    start = tinyct.train("cogltx", train, model=copy.deepcopy(model), max_length=256, steps=0).model
    tinyct.train("cogltx", train, model=model, max_length=256, epochs=2)
    test = load_documents(data / "hotpotqa/test.jsonl.gz")

    def row(name: str, choose: question_answering.Choose, model: tinyct.Encoder = model) -> list[str]:
        read = []

        def noted(encoder, document):
            chosen = choose(encoder, document)
            read.append(" ".join(document.blocks.text_of(n).strip() for n in chosen))
            return chosen

        own = question_answering.evaluate_reasoner(model, test, choose=noted)
        shortened = [example._replace(text=text, relevant=()) for example, text in zip(test, read)]
        other = question_answering.evaluate_reasoner(reader, shortened)
        return [name, *(f"{x:.1f}" for x in (own["recall"], own["f1"], other["f1"]))]

    def by_ranker(_, document):
        """An untrained judge has a random head. The fair control is the checkpoint's own."""
        blocks, question = document.blocks, questions[document.blocks.text]
        scores = ranker.predict([(question, blocks.text_of(n)) for n in range(len(blocks))])
        return dict.fromkeys(blocks.best(scores, document.room), 1.0)

    questions = {example.text: example.query for example in test}
    ranker = tinyct.CrossEncoder.load(RANKER, **computing)
    ways = {"Truncation": lambda _, document: dict.fromkeys(document.run_from(0), 1.0)}
    ways |= {"TF-IDF": question_answering.by_words, "CogLTX": question_answering.by_judge}
    rows = [
        *(row(*way) for way in ways.items()),
        row("Before training: the checkpoint's own ranking", by_ranker, start),
    ]
    print_table(["Blocks by", "Recall", "F1", "F1 of a SQuAD reader"], rows)


if __name__ == "__main__":
    main([news, hotpot], __doc__)
