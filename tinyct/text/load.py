"""Read a tokenizer from a model folder, settling what its files disagree on as transformers 5 does."""

import re
from dataclasses import replace
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder
from tinyct.io.section import Section
from tinyct.text.added import AddedToken
from tinyct.text.characters import WHITESPACE
from tinyct.text.normalize import Normalizer
from tinyct.text.recipe import BERT_ROLES, FORMAT, Recipe, bert_template
from tinyct.text.template import Template
from tinyct.text.wordpiece import WordPiece

BERT_CLASS = re.compile("(Bert|DistilBert|Electra|MobileBert|SqueezeBert|ConvBert)Tokenizer(Fast)?")
GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
FAMILIES = {"bert": "BertTokenizer", "distilbert": "DistilBertTokenizer"}


def read_recipe(folder: Folder) -> Recipe:
    config, steps = read_file(folder, "tokenizer_config.json"), read_file(folder, "tokenizer.json")
    config.check_format(FORMAT)
    has_steps = folder.find("tokenizer.json") is not None
    name = class_name(folder, config, has_steps)
    generic = name in GENERIC_CLASSES
    roles, added = read_added(folder, config, steps, {} if generic else BERT_ROLES)

    if has_steps:  # read even where the class overrules them, so that an unknown step is an error
        model, normalizer = (
            read_model(steps.section("model")),
            read_normalizer(steps.section("normalizer", {})),
        )
        steps.section("pre_tokenizer").choice("type", "BertPreTokenizer")
        steps.section("decoder", {}).choice("type", "WordPiece", None)
        Template(steps.section("post_processor", {}))
    vocab = model.vocab if has_steps else read_vocab(folder)
    added = number(added, vocab, folder.name)
    template = steps.get("post_processor", dict, None)
    if not generic:  # a BERT class takes the vocabulary, and builds the rest from tokenizer_config.json
        lowercase = config.get("do_lower_case", bool, True)
        strip_accents = config.get("strip_accents", bool, lowercase)
        normalizer = Normalizer(lowercase, strip_accents, config.get("tokenize_chinese_chars", bool, True))
        if missing := {"unk_token", "cls_token", "sep_token"} - roles.keys():
            raise config.error(f"{min(missing)!r} is missing")
        model = WordPiece(vocab, roles["unk_token"])
        template = bert_template(roles, {token.content: token.id for token in added})

    if model.unk_token not in vocab:
        raise TinyctError(f"{folder.name}: the unknown token {model.unk_token!r} is not in the vocabulary")
    if stray := Template(Section(template or {}, steps.where)).ids - {
        *vocab.values(),
        *(token.id for token in added),
    }:
        raise steps.error(f"post_processor adds the id {min(stray)}, which is not in the vocabulary")
    refuse_unsupported(config, added)
    side = steps.section("truncation", {}).get("direction", str, "right").lower()
    side = config.choice("truncation_side", "left", "right", default=side)
    return Recipe(normalizer, model, added, roles, template, name, side, read_limit(config))


def read_file(folder: Folder, name: str) -> Section:
    return Section(folder.json(name, {}), f"{folder.name}/{name}")


def class_name(folder: Folder, config: Section, has_steps: bool) -> str:
    """The class that transformers would choose. A generic one follows tokenizer.json to the letter."""
    if not has_steps and folder.find("vocab.txt") is None:
        raise TinyctError(f"{folder.name} has no WordPiece tokenizer: no tokenizer.json and no vocab.txt")
    name = config.get("tokenizer_class", str, None)
    if name is None:
        model = read_file(folder, "config.json")
        family = model.get("model_type", str, None)
        usual = GENERIC_CLASSES[0] if has_steps and family is None else FAMILIES.get(family or "bert")
        name = model.get("tokenizer_class", str, usual)
        if name is None:
            raise model.error(f"the tokenizer of model_type {family!r} is not supported")
    if not BERT_CLASS.fullmatch(name) and name not in GENERIC_CLASSES:
        raise TinyctError(f"{folder.name}: tokenizer_class {name!r} is not supported, only BERT's WordPiece")
    if name in GENERIC_CLASSES and not has_steps:
        raise TinyctError(f"{folder.name}: tokenizer_class {name!r} needs a tokenizer.json")
    return name


def refuse_unsupported(config: Section, added: list[AddedToken]) -> None:
    config.choice("do_basic_tokenize", True, None)
    config.choice("split_special_tokens", False, None)
    config.choice("auto_map", None)  # asks for the checkpoint's own code
    whole = [token.content for token in added]
    if any(word not in whole for word in config.get("never_split", list, [])):
        raise config.error("never_split is not supported; make its words added tokens")


def read_limit(config: Section) -> int | None:
    limit = config.values.get("model_max_length", config.values.get("max_len"))
    if limit is not None and not (type(limit) in (int, float) and limit >= 1):
        raise config.error(f"model_max_length should be a positive number, not {limit!r:.40}")
    return int(limit) if limit and limit < 1e9 else None  # transformers writes 1e30 for "no limit"


def read_vocab(folder: Folder) -> dict[str, int]:
    path = folder.find("vocab.txt")
    assert path is not None
    try:
        lines = path.read_bytes().decode("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise TinyctError(f"{folder.name}/vocab.txt can't be read: {error}") from error
    return {line.rstrip(WHITESPACE): index for index, line in enumerate(lines)}


def read_model(model: Section) -> WordPiece:
    # Early files state no type, and are told by their keys.
    guess = "BPE" if "merges" in model.values else "Unigram" if "unk_id" in model.values else "WordPiece"
    model.choice("type", "WordPiece", default=guess)
    vocab = model.get("vocab", dict)
    if not vocab or not all(type(index) is int and 0 <= index < 1 << 24 for index in vocab.values()):
        raise model.error("'vocab' should give each piece an id from 0 to 16777215")
    prefix, max_chars = (
        model.get("continuing_subword_prefix", str),
        model.get("max_input_chars_per_word", int),
    )
    if not 1 <= max_chars <= 10_000:
        raise model.error(f"max_input_chars_per_word should be from 1 to 10000, not {max_chars}")
    return WordPiece(vocab, model.get("unk_token", str), prefix, max_chars)


def read_normalizer(step: Section) -> Normalizer:
    if not step.values:
        return Normalizer(False, False, False, False)
    if step.choice("type", "BertNormalizer", "Sequence") == "Sequence":  # as sentence-transformers saves it
        inner = step.sections("normalizers")
        if (kinds := [each.get("type", str) for each in inner]) != ["Lowercase", "BertNormalizer"]:
            raise step.error(f"the sequence {kinds} is not supported")
        return read_normalizer(inner[1]).lowercased()
    lowercase = step.get("lowercase", bool)
    strip_accents = step.get("strip_accents", bool, lowercase)
    return Normalizer(
        lowercase, strip_accents, step.get("handle_chinese_chars", bool), step.get("clean_text", bool)
    )


def read_added(
    folder: Folder, config: Section, steps: Section, default_roles: dict[str, str]
) -> tuple[dict[str, str], list[AddedToken]]:
    """The special tokens by role, and all added tokens. One that no file numbers has the id -1."""
    settings = default_roles | config.values
    listed = [read_token(token, token.get("id", int)) for token in steps.sections("added_tokens", [])]
    modern = "added_tokens_decoder" in settings  # it replaces the two older files
    if not modern:
        settings |= read_file(folder, "special_tokens_map.json").values
    roles, specials = read_specials(Section(settings, f"{folder.name}, special tokens"))

    if modern:
        table = config.section("added_tokens_decoder", {})
        if not all(re.fullmatch("[0-9]{1,9}", key) for key in table.values):
            raise table.error("each key should be an id")
        stated = [read_token(table.section(key), int(key)) for key in table.values]
        # A BERT class takes this table alone; a generic class lays it over tokenizer.json's list.
        listed = stated if default_roles else listed + stated
    else:
        old = read_file(folder, "added_tokens.json")
        names = {*roles.values(), *(token.content for token in read_specials(config)[1])}
        listed = [AddedToken(old.get(t, int), t, t in names, t not in names) for t in old.values] + listed

    tokens = {token.content: token for token in sorted(listed, key=lambda token: token.id)}
    for token in specials:
        tokens[token.content] = replace(tokens.get(token.content, token), special=True)
    return roles, list(tokens.values())


def read_specials(settings: Section) -> tuple[dict[str, str], list[AddedToken]]:
    def special(value: Any) -> AddedToken:
        values = {"content": value} if isinstance(value, str) else value
        return read_token(Section(values, settings.where), -1, special=True)

    extra = settings.values.get("extra_special_tokens") or settings.get("additional_special_tokens", list, [])
    if not isinstance(extra, list | dict):
        raise settings.error("'extra_special_tokens' should be a list")
    # In the order that transformers numbers those that are new.
    named = {f"{role}_token": None for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}
    named |= {key: value for key, value in settings.values.items() if key.endswith("_token")}
    named |= extra if isinstance(extra, dict) else {}
    roles = {key: special(value) for key, value in named.items() if value and value is not True}
    others = [special(value) for value in extra] if isinstance(extra, list) else []
    return {key: token.content for key, token in roles.items()}, [*roles.values(), *others]


def read_token(token: Section, index: int, special: bool = False) -> AddedToken:
    special = special or token.get("special", bool, False)
    flags = (token.get(flag, bool, False) for flag in ("single_word", "lstrip", "rstrip"))
    return AddedToken(
        index, token.get("content", str), special, token.get("normalized", bool, not special), *flags
    )


def number(added: list[AddedToken], vocab: dict[str, int], where: str) -> list[AddedToken]:
    """A token keeps its id in the vocabulary, or else takes the next one. The files have to agree."""
    numbered, free = [], len(vocab)
    for token in added:
        index = vocab.get(token.content, free)
        free += token.content not in vocab
        if token.id not in (-1, index):
            raise TinyctError(
                f"{where}: the added token {token.content!r} has id {token.id}, but should have {index}"
            )
        numbered.append(replace(token, id=index))
    return sorted(numbered, key=lambda token: token.id)
