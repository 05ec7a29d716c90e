"""Read the added and special tokens, which may be spread over four files."""

import re
from dataclasses import replace
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.added import AddedToken


def read_added(
    folder: Folder, config: JsonConfig, steps: JsonConfig, defaults: dict[str, Any]
) -> tuple[dict[str, str], list[AddedToken]]:
    """Return the special tokens by role, and all added tokens. One with no id in any file has -1."""
    settings = defaults | config.values
    added = [read_token(token, token.get("id", int)) for token in steps.sections("added_tokens", [])]
    has_table = "added_tokens_decoder" in settings  # it replaces the two older files
    if not has_table:
        settings |= folder.config("special_tokens_map.json", {}).values
    roles, specials = read_specials(JsonConfig(settings, f"{folder.name}, special tokens"))

    if has_table:
        table = config.section("added_tokens_decoder", {})
        if not all(re.fullmatch("[0-9]{1,9}", key) for key in table.values):
            raise table.error("each key should be an id")
        from_table = [read_token(table.section(key), int(key)) for key in table.values]
        # A named class takes this table alone; a generic class lays it over tokenizer.json's list.
        added = from_table if defaults else added + from_table
    else:
        old = folder.config("added_tokens.json", {})
        names = {*roles.values(), *(token.content for token in read_specials(config)[1])}
        older = []
        for content in old.values:
            special = content in names
            older.append(AddedToken(old.get(content, int), content, special, normalized=not special))
        added = older + added

    tokens = {token.content: token for token in sorted(added, key=lambda token: token.id)}
    for token in specials:
        tokens[token.content] = replace(tokens.get(token.content, token), special=True)
    return roles, list(tokens.values())


def read_specials(settings: JsonConfig) -> tuple[dict[str, str], list[AddedToken]]:
    def special(value: Any) -> AddedToken:
        values = {"content": value} if isinstance(value, str) else value
        return read_token(JsonConfig(values, settings.where), -1, special=True)

    extra = settings.values.get("extra_special_tokens") or settings.get("additional_special_tokens", list, [])
    if not isinstance(extra, list | dict):
        raise settings.error("'extra_special_tokens' should be a list")
    # In the order that transformers numbers those that are new.
    named = {f"{role}_token": None for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}
    named |= {key: value for key, value in settings.values.items() if key.endswith("_token")}
    if isinstance(extra, dict):
        named |= extra
    roles = {key: special(value) for key, value in named.items() if value and value is not True}
    others = [special(value) for value in extra] if isinstance(extra, list) else []
    return {key: token.content for key, token in roles.items()}, [*roles.values(), *others]


def read_token(token: JsonConfig, index: int, special: bool = False) -> AddedToken:
    special = special or token.get("special", bool, False)
    return AddedToken(
        id=index,
        content=token.get("content", str),
        special=special,
        normalized=token.get("normalized", bool, not special),
        single_word=token.get("single_word", bool, False),
        lstrip=token.get("lstrip", bool, False),
        rstrip=token.get("rstrip", bool, False),
    )


def assign_ids(added: list[AddedToken], vocab: dict[str, int], where: str) -> list[AddedToken]:
    """Give each token its id in the vocabulary, or else the next free one. The files have to agree."""
    numbered = []
    next_id = len(vocab)
    for token in added:
        if token.content in vocab:
            index = vocab[token.content]
        else:
            index = next_id
            next_id += 1
        if token.id not in (-1, index):
            raise TinyctError(
                f"{where}: the added token {token.content!r} has id {token.id}, but should have {index}"
            )
        numbered.append(replace(token, id=index))
    return sorted(numbered, key=lambda token: token.id)
