"""The commands that use a model's heads. Each docstring is its command's help."""

from typing import Any

from tinyct.cli.common import load, reading, report
from tinyct.io.reader import Source, read_inputs
from tinyct.tasks import blanks, classifying


def predict(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Print a label and its probability for each row of a file."""
    encoder, source = load(model, flags), Source(file, **reading(flags))
    count = classifying.classifier_of(encoder).facts.get("tinyct_texts") or 1 + (len(source.column) > 1)
    found = classifying.predictions(encoder, read_inputs(source, count))
    if as_json:
        report(True, [each._asdict() for each in found])
    for each in found:
        report(False, None, [f"{each.label}  {each.score:.4f}"])


def classify(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """A classifier's accuracy on labelled texts or pairs (0 to 100)."""
    report(as_json, classifying.evaluate_classifier(load(model, flags), file, **reading(flags)))


def fill_mask(model: str, text: str, top: int = 5, as_json: bool = False, **flags: Any) -> None:
    """Fill the blanks of a text, and list the likeliest tokens for each."""
    filled = blanks.fill_mask(load(model, flags), text, top)
    lines = [
        line for blank in filled.candidates for line in ("", *(f"{p:.4f}  {token}" for token, p in blank))
    ]
    report(as_json, filled._asdict(), [filled.text, *lines])
