"""The tokens with which a language model's texts begin and end."""

from typing import Any

from tinyct.io.storage.json_config import JsonConfig, parse_json
from tinyct.models.text_encoder import TextEncoder

GENERATION = "generation_config.json"


def bos_ids(encoder: TextEncoder) -> list[int]:
    """The model's start token if its tokenizer puts that before a text, as Llama's does; or else nothing."""
    first = encoder.tokenizer.encode("")[:1]
    is_before_text = first == encoder.tokenizer.encode("a")[:1]
    return first if is_before_text and first == [encoder.origin.config.get("bos_token_id")] else []


def eos_ids(encoder: TextEncoder) -> list[int]:
    """The one that ends a document comes first. A model that chats may list others, which end its turn."""
    if not encoder.transformer.config.causal:
        return [encoder.end_id]
    files = [encoder.origin.config]
    if isinstance(contents := encoder.origin.files.get(GENERATION), bytes):
        files.append(JsonConfig(parse_json(contents, GENERATION), GENERATION).values)
    found: list[Any] = []
    for file in files:
        stated = file.get("eos_token_id")
        found += stated if isinstance(stated, list) else [stated]
    return [int(n) for n in found if n in range(encoder.tokenizer.vocab_size)] or [encoder.end_id]
