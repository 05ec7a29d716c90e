import numpy as np
import pytest

from helpers import PIXELS, TEXTS, allowing, tiny_encoder
from tinyct import TinyctWarning, train
from tinyct.data.images import image_files
from tinyct.nn import normal
from tinyct.tasks import evaluate_classifier, predict

pytestmark = allowing("is a class")


def test_numbered_labels_are_matched_to_names_with_a_warning():
    names = ["bird", "cat", "dog"]
    model = train("classify", list(zip(TEXTS, names * 4)), model=tiny_encoder(), steps=0).model
    numbers = [names.index(found.label) for found in predict(model, TEXTS)]
    with pytest.warns(TinyctWarning, match=f"{numbers[0]} as '{names[numbers[0]]}'"):
        assert evaluate_classifier(model, list(zip(TEXTS, numbers))) == {"accuracy": 100}
    with pytest.warns(TinyctWarning, match="0 as 'bird', 1 as 'cat', 2 as 'dog'"):
        evaluate_classifier(model, list(zip(TEXTS, [0, 1, 2])))


def test_a_models_own_class_stays_in_its_test_set():
    rows = list(zip(TEXTS, ["NA", "EU", "APAC"] * 4))
    model = train("classify", rows, model=tiny_encoder(), steps=1).model
    rows = [row for row in rows if row[1] != "EU"]
    right = [found.label == label for found, (_, label) in zip(predict(model, [x for x, _ in rows]), rows)]
    assert len(right) == 8 and evaluate_classifier(model, rows) == {"accuracy": 100 * np.mean(right)}


def test_an_image_classifier_with_one_label_takes_a_sigmoid_and_one_name_gets_one_score():
    model = train("simclr", PIXELS, steps=0, width=4).model
    model.classifier(["cat"], normal(0, 0.3))
    (logit,) = next(model.each(model.logits, image_files(PIXELS[:1])))[0]
    assert predict(model, PIXELS[:1])[0].score == pytest.approx(1 / (1 + np.exp(-logit)))
    model.classifier(["crane", "dog", "crane"], normal(0, 0.3))
    assert sum(predict(model, PIXELS[:1])[0].scores.values()) == pytest.approx(1)


def test_a_head_that_another_objective_drops_is_reported():
    model = train("classify", list(zip(TEXTS, "ab" * 6)), model=tiny_encoder(), steps=0).model
    with pytest.warns(TinyctWarning, match="head 'classifier' is dropped"):
        train("simcse", TEXTS, model=model, steps=1)
