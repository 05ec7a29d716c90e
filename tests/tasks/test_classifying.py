import pytest

from helpers import TEXTS, tiny_encoder
from tinyct import TinyctWarning, train
from tinyct.tasks import evaluate_classifier, predict


def test_numbered_labels_are_matched_to_names_with_a_warning():
    names = ["bird", "cat", "dog"]
    model = train("classify", list(zip(TEXTS, names * 4)), model=tiny_encoder(), steps=0).model
    numbers = [names.index(found.label) for found in predict(model, TEXTS)]
    with pytest.warns(TinyctWarning, match=f"{numbers[0]} as '{names[numbers[0]]}'"):
        assert evaluate_classifier(model, list(zip(TEXTS, numbers))) == {"accuracy": 100}
    with pytest.warns(TinyctWarning, match="0 as 'bird', 1 as 'cat', 2 as 'dog'"):
        evaluate_classifier(model, list(zip(TEXTS, [0, 1, 2])))
