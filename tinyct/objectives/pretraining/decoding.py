"""What T5 and seq2seq share: a model with a decoder, which learns to write a target from a source."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.models.checkpoints import families
from tinyct.models.heads import Decoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import join
from tinyct.nn.block import Encoded
from tinyct.nn.layers import Init
from tinyct.nn.local_attention_init import start_local
from tinyct.objectives.pretraining.base import Sample, new_local_encoder, pack, pack_beside
from tinyct.text.tokenizer import Tokenizer

SENTINEL = "<extra_id_{}>"


def new_t5(texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int) -> TextEncoder:
    sentinels = map(SENTINEL.format, range(min(100, vocab_size // 8)))
    tokenizer = Tokenizer.train(texts, vocab_size, specials=sentinels)
    encoder = new_local_encoder(tokenizer, size, length, seed, families.T5, tied=False)
    encoder.origin.config["decoder_start_token_id"] = tokenizer.pad_id
    encoder.origin.config["eos_token_id"] = tokenizer.encode("")[-1]
    return encoder


def decoder_of(encoder: TextEncoder, init: Init) -> Decoder:
    """Return the model's decoder, or add a new one that starts with local attention."""
    if "decoder" not in encoder.heads:
        start_local(encoder.head("decoder", init).stack)
    return encoder.heads["decoder"]


def translation(tokenizer: Tokenizer, source: Any, target: Any) -> Sample:
    """Make a sample whose decoder reads padding and then the target, and writes the target and the end."""
    ids, _ = tokenizer.join(list(source))
    answers = join([target, tokenizer.encode("")[-1:]])
    shifted = join([[tokenizer.pad_id or 0], answers[:-1]])
    return Sample(np.array(ids), np.zeros(len(ids)), {"decoded": (range(len(answers)), answers)}, shifted)


def teacher_forced(encoder: TextEncoder, decoder: Decoder, batch: list[Sample]) -> tuple[Tensor, np.ndarray]:
    """Return the logits for each token of the targets, given the true ones before it, and those tokens."""
    source = pack(batch)
    encoded = Encoded(encoder.transformer(source, encoder.dtype), source.offsets)
    shifted = pack_beside(batch, [sample.extra for sample in batch])
    embeddings = encoder.transformer.tokens
    h = decoder.states(shifted, encoded, embeddings)
    return decoder(h, embeddings), join([sample.targets["decoded"][1] for sample in batch])
