"""What passages and hybrid search find: python bench/search_results.py DATA

The control, "first tokens only", encodes each document as one vector, which truncates a long one.
No test split is read.
"""

import argparse
import gzip
import tempfile
import warnings
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table
from tinyct.data.retrieval import load_retrieval
from tinyct.tasks.evaluation.metrics import ndcg

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS, LINES = 200, 30
TRADES = "baker pilot dentist plumber librarian farmer tailor judge sailor painter".split()  # noqa: SIM905
TRADES += "nurse chemist butcher gardener locksmith violinist barber miner priest jeweller".split()  # noqa: SIM905
THINGS = "umbrella bicycle passport telescope kettle ladder diary compass wallet lantern".split()  # noqa: SIM905


def real_facts(data: Path) -> list[tuple[str, str]]:
    """Return questions of WikiQA's training file, each with a sentence that answers it and no other."""
    found = load_retrieval(data / "wikiqa/train.tsv.gz")
    question_of = {found.documents[min(query.qrels)]: query.text for query in found.examples if query.qrels}
    return [(question, fact) for fact, question in question_of.items()][:DOCUMENTS]


def similar_facts() -> list[tuple[str, str]]:
    """Return made-up facts that differ in only one or two words, which is far harder."""
    return [
        (
            f"Where did the {trade} put the {thing}?",
            f"The {trade} hid the old {thing} behind the garden shed.",
        )
        for trade in TRADES
        for thing in THINGS
    ]


def planted(encoder: tinyct.Encoder, data: Path, name: str, pairs: list[tuple[str, str]]) -> list[list[str]]:
    """Each file has 30 sentences of Wikipedia, one on a line, and one fact at a random line among them."""
    with gzip.open(data / "wiki-sentences/train.txt.gz", "rt", encoding="utf-8") as file:
        sentences = [line.strip() for line in file]
    lines = np.random.default_rng(0).integers(LINES + 1, size=DOCUMENTS)
    questions, facts = zip(*pairs)
    texts = []
    index = tinyct.Index(encoder)
    with tempfile.TemporaryDirectory() as folder:
        for n, (fact, line) in enumerate(zip(facts, lines)):
            filler = sentences[n * LINES : (n + 1) * LINES]
            texts.append("\n".join([*filler[:line], fact, *filler[line:]]))
            Path(folder, f"{n}.txt").write_text(texts[n], encoding="utf-8")
        index.add_folder(folder)

    def is_right(n: int, hit) -> bool:
        first = hit.metadata["line"]
        return hit.id == f"{n}.txt" and first <= lines[n] + 1 <= first + hit.passage.count("\n")

    truncated = (encoder.encode(questions) @ encoder.encode(texts).T).argmax(axis=1) == np.arange(DOCUMENTS)
    shares = [truncated.mean()]
    for hybrid in False, True:
        found = index.search(questions, 1, hybrid=hybrid)
        shares.append(np.mean([is_right(n, hit) for n, (hit,) in enumerate(found)]))
    alone = (encoder.encode(questions) @ encoder.encode(facts).T).argmax(axis=1) == np.arange(DOCUMENTS)
    print(f"{name}: with no text around any of them, the model finds {alone.mean():.1%}")
    return [[f"{name}: the top hit and its line are right", *(f"{share:.1%}" for share in shares)]]


def retrieval(encoder: tinyct.Encoder, name: str, documents: list[str], queries: list) -> list[list[str]]:
    texts = [query.text for query in queries]
    index = tinyct.Index(encoder)
    index.add(documents)
    rankings = [np.argsort(-encoder.encode(texts) @ encoder.encode(documents).T)[:, :10].tolist()]
    for hybrid in False, True:
        rankings.append([[hit.row for hit in hits] for hits in index.search(texts, hybrid=hybrid)])

    def score(rows: list[int], query) -> float:
        return ndcg([query.qrels.get(row, 0) for row in rows], query.qrels.values(), 10)

    return [[f"{name}: nDCG@10", *(f"{100 * np.mean([*map(score, r, queries)]):.1f}" for r in rankings)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    encoder = tinyct.Encoder.load(MODEL)
    train, dev = (load_retrieval(data / "cranfield", split) for split in ("train", "dev"))
    wikiqa = load_retrieval(data / "wikiqa/dev.tsv.gz")
    rows = planted(encoder, data, "Real facts", real_facts(data))
    rows += planted(encoder, data, "Similar facts", similar_facts())
    rows += retrieval(encoder, "Cranfield, train and dev", train.documents, train.examples + dev.examples)
    rows += retrieval(encoder, "WikiQA, dev", wikiqa.documents, wikiqa.examples)
    print_table(["", "First tokens only", "Passages", "Hybrid"], rows)


if __name__ == "__main__":
    main()
