"""From normalised text to words, which no token crosses: the "pre_tokenizer" of a tokenizer.json."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain

from tinyct.io.section import Section
from tinyct.text.tokenizer.categories import LETTER, NUMBER, WORD
from tinyct.text.tokenizer.characters import PUNCTUATION, WHITESPACE
from tinyct.text.tokenizer.normalize import SPACE, flatten
from tinyct.text.tokenizer.rewrite import Table

SPLITTERS = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Metaspace", "ByteLevel")
META = "▁"  # how SentencePiece writes a space
META_WORD = re.compile(f"{META}[^{META}]*|[^{META}]+")
ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class PreTokenizer:
    def __init__(self, spec: Section) -> None:
        self.spec = spec.values
        steps = list(flatten(spec, "pretokenizers"))
        if not steps:
            raise spec.error("a tokenizer that doesn't split its text into words is not supported")
        self.first, *self.others = map(read_step, steps)
        kinds = [step.values["type"] for step in steps]
        if "ByteLevel" in kinds[:-1]:
            raise spec.error("ByteLevel is supported only as the last step")
        self.byte_level = kinds[-1] == "ByteLevel"  # the model itself turns the words into bytes
        self.blanks = WHITESPACE  # what a word may carry in front
        if "Metaspace" in kinds:
            self.blanks += META

    def __call__(self, text: str) -> Iterable[str]:
        words = self.first(text)
        for step in self.others:
            words = chain.from_iterable(map(step, words))
        return words


def read_step(step: Section) -> Callable[[str], Iterable[str]]:
    kind = step.choice("type", *SPLITTERS)
    if kind == "ByteLevel":
        step.choice("use_regex", True, None)
        return partial(split_byte_level, step.get("add_prefix_space", bool))
    if kind == "Metaspace":
        step.choice("replacement", META)
        step.choice("split", True, None)
        default = "always" if step.get("add_prefix_space", bool, True) else "never"
        scheme = step.choice("prepend_scheme", "always", "never", default=default)
        return partial(split_metaspace, scheme == "always")
    if kind == "Whitespace":  # a run of a word's characters, or a run of other signs
        return re.compile(f"[{WORD}]+|[^{WORD}{WHITESPACE}]+").findall
    if kind == "WhitespaceSplit":
        return re.compile(f"[^{WHITESPACE}]+").findall
    return split_words


def space_out(char: str) -> str:
    if char in WHITESPACE:
        return " "
    return f" {char} " if PUNCTUATION.match(char) else char


SPACED = Table(space_out)


def split_words(text: str) -> Iterator[str]:
    """BERT's words: split at whitespace; each punctuation mark is a word of its own."""
    return filter(None, text.translate(SPACED).split(" "))


def split_metaspace(prepend: bool, text: str) -> list[str]:
    """Each space starts a word, and stays in it."""
    text = text.replace(" ", META)
    if prepend and text and text[0] != META:
        if META not in text:  # one word, which needs no search
            return [META + text]
        text = META + text
    return META_WORD.findall(text)


def split_byte_level(prepend: bool, text: str) -> list[str]:
    word = byte_level_word(astral=not text.isascii() and ASTRAL.search(text) is not None)
    if prepend and text and text[0] != " ":
        text = " " + text
    return word.findall(text)


@cache
def byte_level_word(astral: bool) -> re.Pattern[str]:
    """GPT-2's words: an English ending, or letters, digits or other signs with the space before them.

    White space is a word too, less the last of it if another follows. Python tries the ranges beyond
    U+FFFF one by one, so they are left out for a text that has no need of them.
    """
    letter, number = (each if astral else each[: each.index(r"\U0001")] for each in (LETTER, NUMBER))
    return re.compile(
        f"'(?:s|t|re|ve|m|ll|d)| ?[{letter}]+| ?[{number}]+| ?[^{WHITESPACE}{letter}{number}]+"
        f"|{SPACE}+(?![^{WHITESPACE}])|{SPACE}+"
    )
