"""Fill the blanks of a text with a masked language model."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd.basic import widen
from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import require_text_encoder
from tinyct.nn.batch import Batch
from tinyct.tasks.evaluation.metrics import softmax
from tinyct.tasks.inference.entities import entities_of, given_in, line_of, warn_of_unknown
from tinyct.text.tokenizer import check_text

BLANK = re.compile(r"\[MASK\]|<mask>")


class Filled(NamedTuple):
    text: str
    candidates: list[list[tuple[str, float]]]  # for each blank, with all still open: tokens and probabilities


def fill_mask(encoder: Encoder, text: str, top: int = 5, *, entities: Sequence[Any] = ()) -> Filled:
    """A blank is [MASK] or <mask>. The surest is filled first, and the rest are then guessed again.

    `entities` are spans of the text, [start, end] or [start, end, name], for a model that knows them.
    """
    encoder = require_text_encoder(encoder)
    tokenizer = encoder.tokenizer
    top = check_count("top", top, 1)
    head = next((head for kind, head in encoder.heads.items() if kind.startswith("mlm")), None)
    if head is None or tokenizer.mask_id is None:
        raise TinyctError(
            "this model has no head that predicts masked tokens: train one with the objective bert"
        )
    (mask,) = tokenizer.tokens([tokenizer.mask_id])
    text = BLANK.sub(lambda _: mask, check_text(text))
    sequence, was_cut = tokenizer.cut(text, encoder.transformer.config.longest)
    ids = np.array(sequence)
    if was_cut or tokenizer.mask_id not in sequence:
        raise TinyctError(
            f"the text is longer than the model's {len(ids)} tokens" if was_cut else f"the text has no {mask}"
        )
    given = []
    if entities:
        line, _ = line_of({"text": text, "entities": list(entities)}, "fill_mask")
        given = [given_in(encoder, line, len(ids))]
        warn_of_unknown([line], given)
    blanks = np.flatnonzero(ids == tokenizer.mask_id)
    candidates: list[list[tuple[str, float]]] = []
    while len(rows := np.flatnonzero(ids == tokenizer.mask_id)):
        with encoder.inference():
            batch = Batch.pack([ids])
            if given:
                *_, states = entities_of(encoder).states(encoder.transformer, batch, given, encoder.dtype)
            else:
                states = encoder.transformer(batch, encoder.dtype)
            x = finite_output(widen(head(states[rows], encoder.transformer.tokens)).data)
        p = softmax(x)[:, : tokenizer.vocab_size]
        p[:, list(tokenizer.special_ids)] = -1
        best = np.argsort(-p, axis=1, kind="stable")[:, : min(top, np.count_nonzero(p[0] >= 0))]
        candidates = candidates or [
            [(tokenizer.decode([n]).strip(), float(row[n])) for n in ns] for row, ns in zip(p, best)
        ]
        surest = p.max(axis=1).argmax()
        ids[rows[surest]] = best[surest, 0]
    words = iter(tokenizer.decode([n]).strip().removeprefix("##") for n in ids[blanks])
    return Filled(re.sub(re.escape(mask), lambda found: next(words, found[0]), text), candidates)
