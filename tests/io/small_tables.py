"""Small tables, and readers of them, that the tests of the reader share."""

import csv
import functools
import gzip
import io
import json

from tinyct.data.examples import load_examples
from tinyct.io.reader import read_examples

compress = functools.partial(gzip.compress, mtime=0)  # the bytes are in the names of tests
TEXTS = ["A café opens, at last.", 'He said "no"; twice.', "Dogs bark"]
PAIRS = list(zip(TEXTS, ["It is open.", "He refuses.", "Cats sleep"]))
SCORED = [(*pair, score) for pair, score in zip(PAIRS, [4.5, 3.25, 0.0])]
STS_HEADER = ("sentence1", "sentence2", "score")
LABELLED = [(*pair, label) for pair, label in zip(PAIRS, ["yes", "no", "yes"])]
TRIPLETS = [(*pair, "Nothing like it.") for pair in PAIRS]


def reader(*layouts):
    return lambda source: read_examples(source, layouts)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_candidates(source):
    return load_examples(source.path, ("pair", "triplet", "candidates"), column=source.column)


read_scored_pairs = reader("scored pair")
CLASSIFY = reader("labelled text", "labelled pair")
SUPERVISED = reader("pair", "triplet")
RETRIEVAL = reader("pair", "scored pair")
STS = table([STS_HEADER, *SCORED])
NLI = table([("premise", "hypothesis", "label"), *LABELLED])
