"""Find entities with a model's tagger, and score them against people's."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.tagging import Tagged, load_tagged
from tinyct.errors import TinyctError, warn
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import iter_texts, require_text_encoder
from tinyct.models.token_classification import all_tag_logits
from tinyct.tasks.evaluation.metrics import softmax
from tinyct.text.bio import Scheme


class Entity(NamedTuple):
    label: str
    score: float  # the mean, over its words, of their tags' probabilities
    start: int  # in characters
    end: int
    text: str


def is_tagger(encoder: Encoder) -> bool:
    return "tagger" in getattr(encoder, "heads", {})


def tags_of(encoder: Encoder) -> list[str]:
    if not is_tagger(encoder):
        raise TinyctError("this model has no tagger: train one with tag")
    return encoder.heads["tagger"].labels


def find_entities(encoder: Encoder, texts: Iterable[str | Sequence[str]]) -> Iterator[list[Entity]]:
    """Yield each text's entities. A text that comes as a list of words is those joined by spaces."""
    tags = tags_of(encoder)
    scheme = Scheme(tags)
    encoder = require_text_encoder(encoder)
    for words, logits in all_tag_logits(encoder, map(encoder.tokenizer.words, iter_texts(texts))):
        probabilities = softmax(logits).max(axis=1)  # (words,)
        found = []
        for label, first, after in scheme.entities([tags[n] for n in logits.argmax(axis=1)]):
            start = words.spans[first][0]
            end = words.spans[after - 1][1]
            score = float(probabilities[first:after].mean())
            found.append(Entity(label, score, start, end, words.text[start:end]))
        yield found


def evaluate_tags(encoder: Encoder, data: Any, **read_options: Any) -> dict[str, float]:
    """Return F1, precision and recall (0 to 100). An entity is right if its type and both ends are."""
    tags_of(encoder)  # fail before the data is read
    return entity_measures(count_entities(encoder, load_tagged(data, **read_options)))


def count_entities(encoder: Encoder, texts: Sequence[Tagged]) -> np.ndarray:
    """Return (N, 3): each text's numbers of correctly predicted, predicted and gold entities."""
    tags = tags_of(encoder)
    gold_tags = {tag for text in texts for tag in text.tags}
    if all(map(str.isdecimal, gold_tags)) and gold_tags.isdisjoint(tags):
        raise TinyctError(
            f"the tags are numbers, and the model's are names such as {tags[-1]!r}: write names"
        )
    scheme = Scheme([*tags, *gold_tags])
    known = {kind for tag, (_, kind) in scheme.parts.items() if tag in tags}
    if unknown := sorted({kind for _, kind in scheme.parts.values()} - known):
        warn(f"the model lacks these types, so their entities count as missed: {', '.join(unknown):.200}")
    encoder = require_text_encoder(encoder)
    counts = []
    split = (encoder.tokenizer.words(text.words) for text in texts)
    for (_, logits), text in zip(all_tag_logits(encoder, split), texts):
        predicted = set(scheme.entities([tags[n] for n in logits.argmax(axis=1)]))
        gold = set(scheme.entities(text.tags))
        counts.append((len(predicted & gold), len(predicted), len(gold)))
    return np.array(counts)


def entity_measures(counts: np.ndarray) -> dict[str, float]:
    correct, predicted, gold = counts.sum(axis=0).tolist()
    return {
        "f1": 100 * 2 * correct / max(predicted + gold, 1),
        "precision": 100 * correct / max(predicted, 1),
        "recall": 100 * correct / max(gold, 1),
    }
