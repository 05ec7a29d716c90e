"""The commands that use a model's heads. Each docstring is its command's help."""

from typing import Any

from tinyct.cli.output import load, reading, report
from tinyct.data.long_documents import read_documents
from tinyct.data.multiple_choice import read_choices
from tinyct.data.tagging import read_untagged
from tinyct.io.reader import Source, read_inputs
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import load_inputs
from tinyct.tasks.inference import classify as classifying
from tinyct.tasks.inference import fill_mask as blanks
from tinyct.tasks.inference import tag


def predict(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Print each row's label, answer or entities, with probabilities; with CogLTX, also the blocks read."""
    encoder = load(model, flags)
    if tag.is_tagger(encoder):
        _print_entities(encoder, Source(file, **reading(flags)), as_json)
        return
    rows = (load_inputs if encoder.kind == IMAGES else _rows)(encoder, file, **reading(flags))
    found = classifying.predictions(encoder, rows)
    if as_json:
        report(True, [_as_dict(each) for each in found])
    for each in found:
        read = (f"  {block.score:.2f}  {block.start}-{block.end}  {block.text}" for block in each.blocks)
        report(False, None, [f"{each.label}  {each.score:.4f}", *read])


def _print_entities(encoder: Encoder, source: Source, as_json: bool) -> None:
    found = tag.find_entities(encoder, read_untagged(source))
    if as_json:
        report(True, [[entity._asdict() for entity in entities] for entities in found])
    for row, entities in enumerate(found):
        report(
            False, None, [f"{row}  {x.start}-{x.end}  {x.label}  {x.score:.4f}  {x.text}" for x in entities]
        )


def _rows(encoder: Encoder, path: str, **reading: Any) -> Any:
    source = Source(path, **reading)
    stated = (
        2
        if "span" in encoder.heads
        else classifying.classifier_of(encoder).config_entries.get("tinyct_texts")
    )
    count = stated or (2 if len(source.column) > 1 else 1)
    if classifying.is_reasoner(encoder):
        return read_documents(source, count)
    return read_choices(source, labelled=False) if count > 2 else read_inputs(source, count)


def _as_dict(found: classifying.Prediction) -> dict[str, Any]:
    *usual, (_, blocks) = found._asdict().items()
    return dict(usual) | ({"blocks": [block._asdict() for block in blocks]} if blocks else {})


def classify(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """A classifier's accuracy on labelled texts, pairs, choices or images (0 to 100)."""
    report(as_json, classifying.evaluate_classifier(load(model, flags), file, **reading(flags)))


def tags(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """A tagger's F1, precision and recall of whole entities (0 to 100)."""
    report(as_json, tag.evaluate_tags(load(model, flags), file, **reading(flags)))


def answers(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """F1 and exact match of a model's answers, and its recall of supporting facts (0 to 100)."""
    report(as_json, classifying.evaluate_reasoner(load(model, flags), file, **reading(flags)))


def fill_mask(model: str, text: str, top: int = 5, as_json: bool = False, **flags: Any) -> None:
    """Fill the masked tokens of a text, and list the likeliest tokens for each."""
    filled = blanks.fill_mask(load(model, flags), text, top)
    lines = [
        line for blank in filled.candidates for line in ("", *(f"{p:.4f}  {token}" for token, p in blank))
    ]
    report(as_json, filled._asdict(), [filled.text, *lines])
