"""Everything that decides a tokenizer's ids, and how it is written in Hugging Face's files."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tinyct.io.folder import ExtraFiles, write_extra_files, write_json
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.added import AddedToken
from tinyct.text.tokenizer.model import Model
from tinyct.text.tokenizer.normalize import Normalizer
from tinyct.text.tokenizer.pre_tokenizer import PreTokenizer
from tinyct.text.tokenizer.presets import GENERIC_CLASSES, preset_of
from tinyct.text.tokenizer.template import Template

FORMAT = 1  # is written where it is enough, so that earlier releases open the folder
NEWEST_FORMAT = 2  # may have no segments
SEGMENTS = "token_type_ids"


@dataclass(frozen=True)
class TokenizerConfig:
    normalizer: Normalizer
    pre_tokenizer: PreTokenizer
    model: Model
    template: Template
    added: list[AddedToken]
    roles: dict[str, str]  # such as "mask_token": "[MASK]"
    tokenizer_class: str  # what transformers is to open the files with,
    settings: dict[str, Any]  # and what that class needs to build the same steps
    truncation_side: str = "right"
    model_max_length: int | None = None
    chat_templates: ExtraFiles = field(default_factory=dict)
    has_segments: bool = True  # if not, every token is in segment 0, whatever the template says

    def lowercased(self) -> "TokenizerConfig":
        preset = preset_of(self.tokenizer_class)
        if preset and preset.model == "WordPiece":
            # Lower-casing first or last comes to the same, as long as the accents are treated as before.
            strip_accents = self.settings["strip_accents"]
            if strip_accents is None:
                strip_accents = bool(self.settings["do_lower_case"])
            settings = self.settings | {"do_lower_case": True, "strip_accents": strip_accents}
            normalizer = Normalizer(JsonConfig(preset.normalizer(settings, []), "normalizer"))
            return replace(self, normalizer=normalizer, settings=settings)
        normalizer = self.normalizer.lowercased()
        name = self.tokenizer_class if normalizer is self.normalizer else GENERIC_CLASSES[0]
        return replace(self, normalizer=normalizer, tokenizer_class=name)


def write_config(config: TokenizerConfig, directory: Path, reads_segments: bool | None = None) -> None:
    """Write the files. For a model that `reads_segments`, transformers must be told to give them."""
    has_second_segment = any(segment for _, segment in config.template.pair)
    hides_segments = has_second_segment and not config.has_segments and reads_segments is not False
    inputs = {"model_input_names": ["input_ids", SEGMENTS, "attention_mask"]}
    added = [asdict(token) for token in config.added]
    preset = preset_of(config.tokenizer_class)
    steps = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": config.normalizer.spec,
        "pre_tokenizer": config.pre_tokenizer.spec,
        "post_processor": config.template.spec,
        "decoder": config.model.decoder,
        "model": config.model.spec(),
    }
    write_json(directory / "tokenizer.json", steps)

    unfilled = dict.fromkeys(preset.roles if preset else ())  # null, or the class would fill the role
    entries = {
        "tinyct_format": NEWEST_FORMAT if hides_segments else FORMAT,
        "tokenizer_class": config.tokenizer_class,  # explicit, so that the model's type doesn't choose it
        **config.settings,
        **(inputs if reads_segments and has_second_segment and config.has_segments else {}),
        "truncation_side": config.truncation_side,
        **({"model_max_length": config.model_max_length} if config.model_max_length else {}),
        **dict(sorted((unfilled | config.roles).items())),
        "additional_special_tokens": [
            token.content
            for token in config.added
            if token.special and token.content not in config.roles.values()
        ],
        # With this key, no reader consults a special_tokens_map.json or added_tokens.json left in the folder.
        "added_tokens_decoder": {str(token.pop("id")): token for token in added},
    }
    write_json(directory / "tokenizer_config.json", entries)
    for name, text in config.model.legacy_files().items():
        (directory / name).write_bytes(text.encode(errors="replace"))
    write_extra_files(config.chat_templates, directory)
