"""A static model's tokenizer. It adds no special tokens, and it can tokenize many texts at once."""

import dataclasses
import itertools
import string
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import Tokenizer, check_text
from tinyct.text.tokenizer.config import TokenizerConfig
from tinyct.text.tokenizer.presets import GENERIC_CLASSES
from tinyct.text.tokenizer.template import Template

NO_TOKEN = -1  # stands for a text without tokens, whose vector is zero
FIRST_WORDS = 30_000  # of the vocabulary, with which a cache of words starts, since they are the common ones
Packed = tuple[np.ndarray, np.ndarray]  # the ids of N texts end to end, and their offsets (N + 1,)


class StaticTokenizer(Tokenizer):
    empty_id = NO_TOKEN

    def __init__(self, config: TokenizerConfig, drops_unknown: bool = False, max_chars: int | None = None):
        """model2vec reads only so many characters of a text, truncates, and then drops unknown tokens."""
        no_template = Template(JsonConfig({}, "post_processor"))
        generic = GENERIC_CLASSES[0]  # another class would put its special tokens back
        super().__init__(
            dataclasses.replace(config, template=no_template, tokenizer_class=generic, settings={})
        )
        self.drops_unknown = drops_unknown
        self.dropped_id = self.unk_id if drops_unknown and config.model.unk_token is not None else None
        self.max_chars = max_chars

    def cut(self, text: str, max_length: int | None) -> tuple[list[int], bool]:
        start = check_text(text)[: self.max_chars]
        ids, was_cut = super().cut(start, max_length)
        if self.dropped_id is not None:
            ids = [token for token in ids if token != self.dropped_id]
        return ids, was_cut or len(start) < len(text)

    # The rest serves the kernel that looks whole words up. It asks here for the ids of each new word.

    def encode_cached(self, texts: list[str], word_cache: Any) -> Packed | None:
        """Return the texts' ids, untruncated; or None, if the class `word_cache` cannot tokenize them."""
        if not self._stops_at_spaces or self._keep_end or any(" " in token for token in self._raw.tokens):
            return None
        caches = self._word_caches
        if not hasattr(caches, "own"):
            caches.own = word_cache(self.separators)
            whole_words = " ".join(itertools.islice(filter(str.isalpha, self.vocabulary), FIRST_WORDS))
            caches.own.encode([whole_words, whole_words.title()], self.encode_words)
        return caches.own.encode(texts, self.encode_words)

    @cached_property
    def _word_caches(self) -> threading.local:
        """Each thread has a cache of its own, so none needs a lock."""
        return threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_word_caches"}

    @cached_property
    def separators(self) -> str:
        """Return the punctuation marks that this tokenizer makes words of their own, wherever they stand."""
        config = self.config
        if any(token.single_word for token in config.added):
            return ""
        in_added_tokens = "".join([*self._raw.tokens, *self._normalized.tokens])
        marks = [mark for mark in string.punctuation if mark not in in_added_tokens]
        split = {mark: list(config.pre_tokenizer(config.normalizer(f"a{mark}a"))) for mark in marks}
        return "".join(mark for mark in marks if split[mark] == ["a", mark, "a"])

    def encode_words(self, words: list[str]) -> Packed:
        """Tokenize each word alone. One call on them all, with a rare mark between them, is far faster."""
        for mark in "|~^":
            if mark in self.separators and mark in self._vocab:
                joined = f" {mark} ".join(words)
                ids = np.array(self._raw.encode(joined, self._ids_of_stretch, False), np.int64)
                is_mark = ids == self._vocab[mark]
                if is_mark.sum() == len(words) - 1:  # or else a word holds the mark
                    ends = np.flatnonzero(is_mark) - np.arange(len(words) - 1)
                    return ids[~is_mark], np.concatenate([[0], ends, [len(ids) - len(ends)]])
        return pack([self._ids(word) for word in words])


def pack(sequences: Sequence[Sequence[int]]) -> Packed:
    offsets = np.cumsum([0, *map(len, sequences)])
    return np.fromiter(itertools.chain.from_iterable(sequences), np.int64, offsets[-1]), offsets
