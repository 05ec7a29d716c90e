"""Fill the masked tokens of a text with a masked language model."""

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
from tinyct.tasks.inference.entities import entities_of, known_entities, parse_record, warn_of_unknown
from tinyct.text.tokenizer import check_text

MASK = re.compile(r"\[MASK\]|<mask>")


class Filled(NamedTuple):
    text: str
    candidates: list[list[tuple[str, float]]]  # for each mask, before any is filled: tokens, probabilities


def fill_mask(encoder: Encoder, text: str, top: int = 5, *, entities: Sequence[Any] = ()) -> Filled:
    """Fill each [MASK] or <mask>. The most confident is filled first, and the rest are predicted again.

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
    text = MASK.sub(lambda _: mask, check_text(text))
    sequence, was_cut = tokenizer.cut(text, encoder.transformer.config.longest)
    ids = np.array(sequence)
    if was_cut:
        raise TinyctError(f"the text is longer than the model's {len(ids)} tokens")
    if tokenizer.mask_id not in sequence:
        raise TinyctError(f"the text has no {mask}")
    given = []
    if entities:
        line, _ = parse_record({"text": text, "entities": list(entities)}, "fill_mask")
        given = [known_entities(encoder, line, len(ids))]
        warn_of_unknown([line], given)
    mask_positions = np.flatnonzero(ids == tokenizer.mask_id)
    candidates: list[list[tuple[str, float]]] = []
    while len(rows := np.flatnonzero(ids == tokenizer.mask_id)):
        with encoder.inference():
            batch = Batch.pack([ids])
            if given:
                *_, states = entities_of(encoder).states(encoder.transformer, batch, given, encoder.dtype)
            else:
                states = encoder.transformer(batch, encoder.dtype)
            logits = finite_output(widen(head(states[rows], encoder.transformer.tokens)).data)
        p = softmax(logits)[:, : tokenizer.vocab_size]
        p[:, list(tokenizer.special_ids)] = -1
        top_k = min(top, np.count_nonzero(p[0] >= 0))
        best = np.argsort(-p, axis=1, kind="stable")[:, :top_k]
        if not candidates:
            for row, tokens in zip(p, best):
                candidates.append([(tokenizer.decode([n]).strip(), float(row[n])) for n in tokens])
        most_confident = p.max(axis=1).argmax()
        ids[rows[most_confident]] = best[most_confident, 0]
    words = iter(tokenizer.decode([n]).strip().removeprefix("##") for n in ids[mask_positions])
    return Filled(re.sub(re.escape(mask), lambda found: next(words, found[0]), text), candidates)
