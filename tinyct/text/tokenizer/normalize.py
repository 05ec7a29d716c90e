"""From raw text to the text that is split into words: the "normalizer" of a tokenizer.json."""

import re
from collections.abc import Iterator

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import rewrite
from tinyct.text.tokenizer.characters import WHITESPACE

FORMS = ("NFD", "NFKD", "NFC", "NFKC")
NORMALIZERS = (
    "BertNormalizer",
    "Lowercase",
    "StripAccents",
    "Replace",
    "Prepend",
    "Strip",
    "Precompiled",
    *FORMS,
)
# These steps never look across a space.
WITHIN_WORDS = (rewrite.BertNormalizer, rewrite.Decompose, rewrite.SortMarks, rewrite.Compose)
SPACE = f"[{WHITESPACE}]"


class Normalizer:
    def __init__(self, spec: JsonConfig) -> None:
        self.spec = spec.values or None
        self.steps = [step for each in flatten(spec, "normalizers") for step in read_steps(each)]
        self.is_within_words = all(isinstance(step, WITHIN_WORDS) for step in self.steps)
        # Such steps change an ASCII character whatever its neighbours are, so one table does them all.
        self._ascii = {n: self._each_step(chr(n)) for n in range(128)} if self.is_within_words else None

    def __call__(self, text: str) -> str:
        return text.translate(self._ascii) if self._ascii and text.isascii() else self._each_step(text)

    def _each_step(self, text: str) -> str:
        for step in self.steps:
            text = step(text)
        return text

    def trace(self, text: str, start: int) -> tuple[str, list[int]]:
        """Return the normalised text, and the index from `start` that each character came from."""
        origins = list(range(start, start + len(text)))
        for step in self.steps:
            result = step(text)
            if result != text:
                origins = step.trace(text, origins)
                text = result
        return text, origins

    def lowercased(self) -> "Normalizer":
        specs = [each.values for each in flatten(JsonConfig(self.spec or {}, ""), "normalizers")]
        if {"type": "Lowercase"} in specs:
            return self
        spec = {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, *specs]}
        return Normalizer(JsonConfig(spec, "normalizer"))


def flatten(spec: JsonConfig, key: str) -> Iterator[JsonConfig]:
    """Yield the steps of a Sequence, however it is nested; or the one step; or none."""
    if spec.values.get("type") == "Sequence":
        for inner in spec.sections(key):
            yield from flatten(inner, key)
    elif spec.values:
        yield spec


def read_steps(step: JsonConfig) -> list[rewrite.Step]:
    kind = step.choice("type", *NORMALIZERS)
    if kind == "BertNormalizer":
        lowercase = step.get("lowercase", bool)
        strip_accents = step.get("strip_accents", bool, lowercase)
        handle_chinese_chars = step.get("handle_chinese_chars", bool)
        clean_text = step.get("clean_text", bool)
        return [rewrite.BertNormalizer(lowercase, strip_accents, handle_chinese_chars, clean_text)]
    if kind in ("NFD", "NFKD"):
        return [rewrite.Decompose(kind), rewrite.SortMarks()]
    if kind in ("NFC", "NFKC"):
        return [rewrite.Decompose(kind), rewrite.SortMarks(), rewrite.Compose()]
    if kind == "Replace":
        return [rewrite.Replace(read_pattern(step.section("pattern")), step.get("content", str))]
    if kind == "Prepend":
        return [rewrite.Prepend(step.get("prepend", str))]
    if kind == "Strip":
        ends = {"strip_left": rf"\A{SPACE}+", "strip_right": rf"(?<!{SPACE}){SPACE}+\Z"}
        return [rewrite.Replace(pattern, "") for key, pattern in ends.items() if step.get(key, bool)]
    if kind == "Precompiled":
        from tinyct.text.tokenizer.charsmap import CharsMap

        return [CharsMap(step)]
    return [rewrite.Lowercase() if kind == "Lowercase" else rewrite.StripAccents()]


def read_pattern(pattern: JsonConfig) -> str:
    """Return a regex for a string or for spaces. Others may differ in Python, or never finish matching."""
    if pattern.get("String", str, ""):
        return re.escape(pattern.values["String"])
    return str(pattern.choice("Regex", " {2,}", " +", r"\s{2,}", r"\s+", r"\s")).replace(r"\s", SPACE)
