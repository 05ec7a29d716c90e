"""What a text encoder is given, and whether it is a model for vectors at all."""

import functools
import json
import warnings

import pytest

import tinyct
from helpers import ROWS, TEXTS, tiny_encoder
from tinyct import Encoder, Index, TinyctError, TinyctWarning
from tinyct.nn.layers import normal


class Frame:
    """As in pandas, iterating gives the names of the columns."""

    columns = ("text", "label")

    def __iter__(self):
        return iter(self.columns)


class Series(list):
    """In pandas, the label of a row is an attribute too."""

    ndim = 1
    columns = "the text in the row of that name"


def test_a_whole_data_frame_is_refused():
    encoder = tinyct.train("classify", ROWS["labelled text"], model=tiny_encoder(), steps=0).model
    index = Index(encoder)
    predict = functools.partial(tinyct.tasks.predict, encoder)
    for use in encoder.encode, encoder, index.add, index.search, predict, tinyct.Tokenizer.train:
        with pytest.raises(TinyctError, match="pass one column"):
            use(Frame())
    assert encoder.encode(Series(TEXTS)).shape == (12, 64)


def checkpoint(folder, labels, pooling):
    """With a classifier, as transformers saves one."""
    encoder = tiny_encoder()
    encoder.head("classifier", normal(0), labels=labels)
    encoder.save(folder)
    config = json.loads((folder / "config.json").read_text())
    assert config["architectures"] == ["BertForSequenceClassification"] and "tinyct_texts" not in config
    if not pooling:
        (folder / "modules.json").unlink()
    return Encoder.load(folder)


def test_a_cross_encoder_warns_that_it_is_not_for_vectors(tmp_path):
    for encoder in (
        checkpoint(tmp_path / "reranker", ["score"], pooling=False),
        checkpoint(tmp_path / "saved again", ["score"], pooling=True),
        checkpoint(tmp_path / "nli", ["yes", "no", "maybe"], pooling=False),
        tinyct.train("classify", ROWS["labelled pair"], model=tiny_encoder(), steps=0).model,
    ):
        for use in encoder.encode, Index(encoder).add:
            with pytest.warns(TinyctWarning, match="cross-encoder.*`predict`"):
                use(TEXTS)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert len(tinyct.tasks.predict(encoder, ROWS["pair"])) == 11


@pytest.mark.filterwarnings("error::tinyct.TinyctWarning")
def test_a_sentence_encoder_that_has_a_classifier_does_not_warn(tmp_path):
    for encoder in (
        checkpoint(tmp_path, ["yes", "no"], pooling=True),
        tinyct.train("classify", ROWS["labelled text"], model=tiny_encoder(), steps=0).model,
        tinyct.train("sbert-classify", ROWS["labelled pair"], model=tiny_encoder(), steps=0).model,
    ):
        assert encoder.encode(TEXTS).shape == (12, 64)
