"""What an objective feeds the model, and what it asks it to predict, for one text.

The objective is set up as for training, and the item that it prepares is put in words.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinyct import objectives
from tinyct.autograd import no_grad
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError, check_count, muted, warn
from tinyct.io.pictures import pictures_of
from tinyct.io.tables.columns import SCHEMAS
from tinyct.models.architectures.gpt_task import DELIMITER, END, START
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.layers import normal
from tinyct.objectives.base import Item
from tinyct.objectives.finetuning.classify import Labelled
from tinyct.objectives.finetuning.cogltx import Lesson
from tinyct.objectives.finetuning.tag import TaggedWindow
from tinyct.objectives.images.base import ImageItem
from tinyct.objectives.pretraining.base import Sample, pack
from tinyct.objectives.pretraining.ernie2 import ORDERS
from tinyct.objectives.pretraining.gpt import Formatted
from tinyct.objectives.sentence.retrieval import Search
from tinyct.objectives.words.base import WordVectors
from tinyct.text.pretraining.connectives import RELATIONS
from tinyct.training.distributed import Ranks
from tinyct.training.options import configure
from tinyct.training.setup import check_kind, load_dataset, open_context

Lines = Iterator[tuple[str, str]]  # what each is, and its text
STAND_INS = "Its partner goes here.", "A third text goes here."
ELSEWHERE = "This comes from another document. It is about something else."
PAIRS = 12  # of words, the most that are listed
CLASSES: dict[str, Sequence[str]] = {  # what the answers of a task stand for, where they are no tokens
    "next": ("B follows A", "B is from elsewhere"),
    "order": ("in order", "swapped"),
    "sentence": ("B follows A", "B precedes A", "B is from elsewhere"),
    "distance": ("neighbours", "the same document", "different documents"),
    "reorder": [" ".join(str(n + 1) for n in order) for order in ORDERS],
    "discourse": [*RELATIONS],
    "fake": ("real", "fake"),
    **dict.fromkeys(("capital", "recurs"), ("no", "yes")),
}


def show(
    name: str, texts: Sequence[str], model: str | None = None, seed: int = 0, set: Mapping[str, Any] = {}
) -> list[tuple[str, str]]:
    """Without a `model`, the vocabulary is learned from the texts. For images, a text is a picture's path."""
    objective: Any = configure(name, {"subsample": 0, **set} if name in ("skipgram", "cbow") else set)[0]
    if not all(map(str.strip, texts)):
        raise TinyctError("there is nothing to show of an empty text")
    dataset = load_dataset(objective, data_around(objective, texts), {})
    if model:
        encoder = Encoder.load(model)
    else:  # a word must be met several times to get a token of its own
        encoder = objective.new_model(list(dataset.inputs()) * 5, "tiny", 8000, 512, 0)
    check_kind(objective, encoder)
    length = (
        min(encoder.max_seq_length, 128) if isinstance(encoder, TextEncoder) else encoder.config.image_size
    )
    lines = [("idea", type(objective).__doc__.split("; ")[0])]  # type: ignore[union-attr]
    with open_context(objective, dataset, encoder, length, normal(1), None, Ranks()) as context, no_grad():
        with muted():  # of what so little data lacks
            objective.setup(context)
        objective.at_step(0, 1)
        for n, mode in enumerate(getattr(objective, "modes", [""])):
            objective.mode = mode
            key = fold(fold(check_count("seed", seed, 0) % 2**32, n), np.arange(1))
            (item,) = objective.prepare([context.examples[0]], key)
            if mode:
                lines.append(("task", mode))
            lines += DESCRIBE.get(type(item), of_words)(objective, item)
    return lines


def data_around(objective: Any, texts: Sequence[str]) -> list[Any]:
    """The texts as the first example, in a layout that the objective takes; and whatever else it needs."""
    layouts = objective.accepts()
    n = len(texts)
    if "image" in layouts[0]:
        if not os.path.exists(texts[0]):
            warn(f"{texts[0][:40]!r} is no picture's path, so a grey square stands in")
        first = pictures_of(texts[0])[0] if os.path.exists(texts[0]) else np.full((32, 32, 3), 128, np.uint8)
        return [(first, "its label"), (first, "another label")]
    if "corpus" in layouts and n == 2 and "pair" in layouts:
        return [tuple(texts)]
    if "corpus" in layouts:
        return [*texts, "", ELSEWHERE] if getattr(objective, "parts", 1) > 1 else [*texts]
    if "tagged" in layouts:
        if n > 2:
            raise TinyctError(f"an example of this objective is a text and its tags, not {n} texts")
        words = texts[0].split()
        return [(words, texts[1] if n == 2 else ["its tag"] * len(words)), (["Not", "this"], ["O", "B-ELSE"])]
    if isinstance(objective, objectives.Retrieval):
        if n > 3:
            raise TinyctError(f"an example of this objective has at most 3 of the {n} texts given")
        return [(*texts, *STAND_INS[n - 1 : 1]), (ELSEWHERE, STAND_INS[1])]
    sizes = {"choice": [max(n, 3)], "document": [1, 2]}.get(layouts[0]) or [SCHEMAS[x].texts for x in layouts]
    if n > max(sizes):
        raise TinyctError(f"an example of this objective has at most {max(sizes)} of the {n} texts given")
    size = min(size for size in sizes if size >= n)
    ends: Any = [("its label",), ("another label",)] if "label" in layouts[0] else [(), ()]
    ends = [(1,), (0,)] if layouts[0] in ("scored pair", "choice", "document") else ends
    return [(*texts, *STAND_INS[n - 1 : size - 1], *ends[0]), (*[ELSEWHERE] * size, *ends[1])]


def spell(objective: Any, ids: Any) -> str:
    return " ".join(objective.encoder.tokenizer.tokens(map(int, ids)))


def of_labelled(objective: Any, item: Labelled) -> Lines:
    for n in range(1, len(item.keys) + 1):
        for ids, _ in item.chunks:
            yield f"input {n}", spell(objective, ids)
    if len(item.keys) > 1:
        yield "dropout", "a different mask for each input"
    yield "predict", "its label"


def of_tagged(objective: Any, item: TaggedWindow) -> Lines:
    yield "input", spell(objective, item.window.ids)
    yield "predict", ", ".join(f"{first}: {tag}" for first, tag in zip(item.window.firsts, item.tags))


def of_views(objective: Any, item: Item) -> Lines:
    for n, view in enumerate(item.views, 1):
        yield f"input {n}", spell(objective, view.ids)
    if isinstance(objective, objectives.ConSERT):
        batch: Any = objective.augment([item])
        for n, rows in enumerate(np.split(np.arange(len(batch.ids)), batch.offsets[1:-1]), 1):
            yield f"positions {n}", " ".join(map(str, batch.positions[rows]))
            yield f"zeroed {n}", f"{1 - batch.embedding_mask[rows].mean():.0%} of the embeddings' values"
    elif len({view.source for view in item.views}) < len(item.views):
        yield "dropout", "a different mask for each input"
    if isinstance(objective, objectives.Clustering):
        yield "predict", "the other input among the batch's, and the centre of the text's cluster"
    elif isinstance(objective, objectives.FewShot):
        yield "predict", "its classmates, among the batch's texts"
    elif item.label is not None:
        yield "predict", "the score of the pair" if "scored pair" in objective.layouts else "its label"
    else:
        rivals = []
        if len({view.source for view in item.views}) == 3 or not objective.in_batch_negatives:
            rivals.append("input 3")
        if objective.in_batch_negatives:
            rivals.append("the batch's other texts")
        yield "predict", f"input 2 is nearer to input 1 than {' and '.join(rivals)}"


def of_search(objective: Any, search: Search) -> Lines:
    for name, view in zip(("query", "positive", "negative"), search.views):
        yield name, spell(objective, view.ids)
    yield "predict", "its positive, among its hard negatives and the batch's other documents"


def of_sample(objective: Any, sample: Sample) -> Lines:
    ids = sample.ids
    targets = sample.targets
    classes = CLASSES | {task: [*x, "unrelated"] for task, x in getattr(objective, "labels", {}).items() if x}
    if isinstance(objective, objectives.XLNet):
        ids, order = np.split(sample.extra.positions, [len(ids) - len(targets["permuted"][1])])
        ids = sample.ids[ids]
        targets = {"in this order": (order, targets["permuted"][1])}
    yield "input", spell(objective, ids)
    if "decoded" in targets:
        yield "decoder's input", spell(objective, sample.extra)
    for task, (rows, answers) in targets.items():
        if task == "entity":
            yield (
                "predict entity",
                ", ".join(f"which one is named at {row}" for row in rows) or "none is named",
            )
        elif task == "decoded" or isinstance(objective, objectives.GPT):
            yield "predict", spell(objective, answers)
        else:
            words = [classes[task][n] if task in classes else spell(objective, [n]) for n in answers]
            places = [f"{row}: " if task not in classes or len(rows) > 1 else "" for row in rows]
            yield f"predict {task}", ", ".join(map(str.__add__, places, words)) or "nothing, in this draw"
    if isinstance(objective, objectives.ELECTRA):
        _, packed, replaced = objective.corrupt([sample])
        yield "after the generator", spell(objective, packed.ids)
        yield "predict replaced", " ".join(map(str, replaced))
    if isinstance(objective, objectives.SpanBERT):
        yield "predict boundary", "the same tokens, from the two beside each span alone"
    if isinstance(objective, objectives.ELMo):
        words = objective.model.words(pack([sample]))[0].ids
        yield "predict forward", spell(objective, words[1:])
        yield "predict backward", spell(objective, words[-2::-1])


def of_format(objective: Any, item: Formatted) -> Lines:
    """GPT's special tokens are not in the vocabulary, and have negative ids."""
    for n, (ids, _) in enumerate(item.sequences, 1):
        yield (
            f"input {n}",
            " ".join(MARKS[token] if token < 0 else spell(objective, [token]) for token in ids),
        )
    yield (
        "predict",
        ("the right input" if objective.task == "choice" else "its label") + ", and each next token",
    )


def of_words(objective: WordVectors, items: Any) -> Lines:
    for first, second, *more in [*zip(*items)][:PAIRS]:
        if more:
            yield "fit", f"{spell(objective, [first, second])}: log count {more[0]:.2f}, weight {more[1]:.2f}"
        else:
            given = spell(objective, first[first >= 0])
            true, *noise = second
            yield "predict", f"{given} -> {spell(objective, [true])}, against {spell(objective, noise)}"
    if len(items[0]) > PAIRS:
        yield "and", f"{len(items[0]) - PAIRS:,} more"


def of_lesson(objective: Any, lesson: Lesson) -> Lines:
    blocks = objective.documents[lesson.example.n].blocks
    for n in lesson.judged[1].blocks:
        yield f"judge block {n}", f"{'relevant' if lesson.relevant[n] else 'irrelevant'}: {blocks.text_of(n)}"
    yield "reasoner's input", spell(objective, lesson.memory.ids)
    yield "predict", "its label"


def of_image(objective: Any, item: ImageItem) -> Lines:
    c = objective.encoder.config
    stages = ", ".join(getattr(stage, "func", stage).__name__ for stage in objective.stages)
    patches = f", in patches of {c.patch}" if c.patch else ""
    yield "input", f"views of {c.image_size} x {c.image_size}{patches}, by {stages or 'no change'}"
    yield "encoder", f"{c.network}, depth {c.depth}, width {c.width}"
    if not isinstance(objective, objectives.MoCo | objectives.BYOL | objectives.SimCLR2):
        places = [x.shape[1] if x.data.ndim == 3 else 1 for x in objective.embed([item, item])]
        for anchors, targets in dict.fromkeys(zip(places[::2], places[1::2])):
            yield "predict", f"from {anchors} of its vectors, {targets} of its others, against the batch's"


MARKS = {START: "<start>", DELIMITER: "<$>", END: "<end>"}
DESCRIBE: dict[type, Any] = {
    Item: of_views,
    Search: of_search,
    Labelled: of_labelled,
    TaggedWindow: of_tagged,
    Sample: of_sample,
    Formatted: of_format,
    Lesson: of_lesson,
    ImageItem: of_image,
}
