"""The public data sets need no flags and give no warning."""

import gzip

import pytest
from small_tables import read_scored_pairs

from tinyct.data.examples import load_examples
from tinyct.io.reader import Source, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects


@pytest.mark.parametrize("name", "stsb-en stsb-zh sick sts12 sts13 sts14 sts15 sts16 agnews mrpc".split())  # noqa: SIM905
def test_public_data_sets_read_as_splitting_on_tabs_gives(data, name):
    paths = list((data / name).glob("*.tsv.gz"))
    assert paths
    for path in paths:
        rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().split("\n")[1:-1]]
        if name == "agnews":
            assert list(read_texts(Source(path))) == [row[1] for row in rows]
        else:
            assert list(read_scored_pairs(Source(path))) == [(row[0], row[1], float(row[2])) for row in rows]


@pytest.mark.parametrize(
    "name, layouts, columns",
    [
        ("snli/test", ["labelled pair"], [0, 1, 2]),
        ("snli/test", ["labelled text", "labelled pair"], [0, 1, 2]),
        ("snli/train-triplets", ["triplet"], [0, 1, 2]),
        ("snli/train-triplets", ["pair", "triplet"], [0, 1, 2]),
        ("sick/dev", ["labelled pair"], [0, 1, 3]),
        ("mrpc/dev", ["labelled text", "labelled pair"], [0, 1, 2]),
        ("sst2/dev", ["labelled text", "labelled pair"], [0, 1]),
        ("trec/test", ["labelled text"], [0, 1]),
        ("agnews/all", ["labelled text", "labelled pair"], [1, 2]),
        ("stackoverflow/all", ["labelled text"], [0, 1]),
    ],
)
def test_public_data_sets_need_no_flags_in_any_layout(data, name, layouts, columns):
    path = data / f"{name}.tsv.gz"
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().split("\n")[1:-1]]
    assert load_examples(path, layouts) == [tuple(row[i] for i in columns) for row in rows]
