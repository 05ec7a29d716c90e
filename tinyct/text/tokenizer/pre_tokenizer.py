"""From normalised text to words, which no token crosses: the "pre_tokenizer" of a tokenizer.json."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.categories import DIGIT, LETTER, NUMBER, WORD
from tinyct.text.tokenizer.characters import PUNCTUATION, WHITESPACE
from tinyct.text.tokenizer.normalize import Normalizer, flatten
from tinyct.text.tokenizer.rewrite import Table

SPLITTERS = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Metaspace", "ByteLevel", "Split", "Digits")
META = "▁"  # how SentencePiece writes a space
META_WORD = re.compile(f"{META}[^{META}]*|[^{META}]+")
ASTRAL = re.compile("[\U00010000-\U0010ffff]")

# The words of byte-level BPE, as tokenizer.json writes them. Each is an English ending, or letters, digits or
# other signs with the space before them. White space is a word too, less the last of it if another follows.
GPT2_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
QWEN_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_WORD = QWEN_WORD.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
SPLIT_AFTER_SPACES = {
    "type": "Split",
    "pattern": {"String": " "},
    "behavior": "MergedWithPrevious",
    "invert": False,
}
SHORT_RUN = ".{1,32}"  # cuts a longer word into several


class PreTokenizer:
    def __init__(self, spec: JsonConfig) -> None:
        self.spec = spec.values or None
        steps = list(flatten(spec, "pretokenizers"))
        self.steps = [read_step(step) for step in steps]
        kinds = [step.values["type"] for step in steps]
        if "ByteLevel" in kinds[:-1]:
            raise spec.error("ByteLevel is supported only as the last step")
        self.byte_level = "ByteLevel" in kinds  # the model itself turns the words into bytes
        self.blanks = WHITESPACE  # what a word may have in front
        if "Metaspace" in kinds:
            self.blanks += META
        self.later_steps = self.steps  # for the text after an added token
        if any(step.values.get("prepend_scheme") == "first" for step in steps):
            if len(steps) > 1:
                raise spec.error("prepend_scheme 'first' is not supported in a Sequence")
            self.later_steps = [
                read_step(JsonConfig(steps[0].values | {"prepend_scheme": "never"}, spec.where))
            ]

    def __call__(self, text: str, is_first: bool = True) -> Iterable[str]:
        """Return the words. `is_first` says that nothing stands before this part of the text."""
        steps = self.steps if is_first else self.later_steps
        words = steps[0](text) if steps else filter(None, [text])
        for step in steps[1:]:
            words = chain.from_iterable(map(step, words))
        return words

    def stops_at_spaces(self, normalize: Normalizer) -> bool:
        """Return whether a text may be cut at its spaces, and each part normalised and split alone."""
        splits_as_bert = self.steps in ([split_words], [split_words, split_short_runs])
        return splits_as_bert and normalize.is_within_words

    @property
    def cuts_long_words(self) -> bool:
        return split_short_runs in self.steps

    def respelled(self, text: str) -> str:
        """Return the text with its spaces as they are written within a word."""
        return text.replace(" ", META) if META in self.blanks else text


def read_step(step: JsonConfig) -> Callable[[str], Iterable[str]]:
    kind = step.choice("type", *SPLITTERS)
    if kind == "ByteLevel":
        word = GPT2_WORD if step.get("use_regex", bool, True) else None
        return partial(split_byte_level, word, step.get("add_prefix_space", bool))
    if step.values == SPLIT_AFTER_SPACES:
        return re.compile("[^ ]* |[^ ]+").findall
    if kind == "Split":  # other expressions may mean something else to Python, or never end
        step.choice("behavior", "Isolated")
        step.choice("invert", False, None)
        step.section("pattern").choice("String", None)
        word = step.section("pattern").choice("Regex", GPT2_WORD, QWEN_WORD, LLAMA3_WORD, SHORT_RUN)
        if word == SHORT_RUN:
            return split_short_runs
        return partial(split_byte_level, word, False)
    if kind == "Digits":
        repeat = "" if step.get("individual_digits", bool) else "+"
        return re.compile(f"[{DIGIT}]{repeat}|[^{DIGIT}]+").findall
    if kind == "Metaspace":
        step.choice("replacement", META)
        default = "always" if step.get("add_prefix_space", bool, True) else "never"
        scheme = step.choice("prepend_scheme", "always", "first", "never", default=default)
        return partial(split_metaspace, scheme != "never", step.get("split", bool, True))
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
    """Split as BERT does: at white space, and with each punctuation mark as a separate word."""
    return filter(None, text.translate(SPACED).split(" "))


def split_short_runs(word: str) -> list[str]:
    return [word] if len(word) <= 32 else re.findall(f"{SHORT_RUN}|\n+", word)


def split_metaspace(prepend: bool, split: bool, text: str) -> list[str]:
    """Start a word at each space, which stays in it. Without `split`, the text is one word."""
    text = text.replace(" ", META)
    if prepend and text and text[0] != META:
        if META not in text:  # one word, which needs no search
            return [META + text]
        text = META + text
    return META_WORD.findall(text) if split or not text else [text]


def split_byte_level(word: str | None, prepend: bool, text: str) -> list[str]:
    """Return the matches of the regex `word`, or the whole text if there is no regex."""
    if prepend and text and text[0] != " ":
        text = " " + text
    if word is None:
        return [text]
    return translated(word, astral=not text.isascii() and ASTRAL.search(text) is not None).findall(text)


@cache
def translated(word: str, astral: bool) -> re.Pattern[str]:
    """Compile one of the regexes above, with its classes of characters spelled out for Python.

    Python tries the ranges beyond U+FFFF one by one, so they are left out for a text with no need of them.
    """
    letter, number = (each if astral else each[: each.index(r"\U0001")] for each in (LETTER, NUMBER))
    classes = {r"\p{L}": letter, r"\p{N}": number, r"\s": WHITESPACE, r"\S": f"^{WHITESPACE}"}
    parts = re.split(r"(\[.*?\])", word)  # the odd ones are in brackets already
    for name, inside in classes.items():
        parts = [part.replace(name, inside if n % 2 else f"[{inside}]") for n, part in enumerate(parts)]
    return re.compile("".join(parts))
