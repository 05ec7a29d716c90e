"""Everything that decides a tokenizer's ids, and how it is written in Hugging Face's files."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tinyct.io.folder import write_json
from tinyct.text.added import AddedToken
from tinyct.text.normalize import Normalizer
from tinyct.text.wordpiece import WordPiece

FORMAT = 1
BERT_ROLES = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}


@dataclass(frozen=True)
class Recipe:
    normalizer: Normalizer
    model: WordPiece
    added: list[AddedToken]
    roles: dict[str, str]  # such as "mask_token": "[MASK]"
    template: dict[str, Any] | None  # tokenizer.json's post-processor: the tokens around a text
    tokenizer_class: str = "BertTokenizer"  # what transformers is to open the files with
    truncation_side: str = "right"
    model_max_length: int | None = None


def bert_template(roles: dict[str, str], ids: dict[str, int]) -> dict[str, Any]:
    first, last = roles["cls_token"], roles["sep_token"]
    return {"type": "BertProcessing", "cls": [first, ids[first]], "sep": [last, ids[last]]}


def write_recipe(recipe: Recipe, directory: Path) -> None:
    model, added = recipe.model, [asdict(token) for token in recipe.added]
    steps = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": {"type": "BertNormalizer", **asdict(recipe.normalizer)},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": recipe.template,
        "decoder": {"type": "WordPiece", "prefix": model.prefix, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": model.unk_token,
            "continuing_subword_prefix": model.prefix,
            "max_input_chars_per_word": model.max_chars,
            "vocab": model.vocab,
        },
    }
    write_json(directory / "tokenizer.json", steps)

    config = {
        "tinyct_format": FORMAT,
        "tokenizer_class": recipe.tokenizer_class,
        "do_lower_case": recipe.normalizer.lowercase,
        "strip_accents": recipe.normalizer.strip_accents,
        "tokenize_chinese_chars": recipe.normalizer.handle_chinese_chars,
        "truncation_side": recipe.truncation_side,
        **({"model_max_length": recipe.model_max_length} if recipe.model_max_length else {}),
        **dict.fromkeys(BERT_ROLES) | recipe.roles,  # null, or a missing role would get BERT's token
        "additional_special_tokens": [
            token.content
            for token in recipe.added
            if token.special and token.content not in recipe.roles.values()
        ],
        # With this key, no reader consults a special_tokens_map.json or added_tokens.json left in the folder.
        "added_tokens_decoder": {str(token.pop("id")): token for token in added},
    }
    write_json(directory / "tokenizer_config.json", config)

    # For older tools, which read nothing else. A line's number is its id.
    pieces = {index: piece for piece, index in model.vocab.items() if "\n" not in piece}
    lines = "".join(pieces.get(index, "") + "\n" for index in range(max(model.vocab.values()) + 1))
    (directory / "vocab.txt").write_bytes(lines.encode(errors="replace"))
