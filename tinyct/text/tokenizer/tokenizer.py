"""Text to ids: find the added tokens, normalise, split into words, spell each word, fill the template."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.io.storage.atomic import read_consistent
from tinyct.text.tokenizer.added import Finder
from tinyct.text.tokenizer.config import TokenizerConfig, write_config
from tinyct.text.tokenizer.load import read_config
from tinyct.text.tokenizer.model import CACHED_WORDS, MAX_CHARS
from tinyct.text.tokenizer.offsets import Words, found_words, given_words
from tinyct.text.tokenizer.wordpiece import WordPiece

HUGE = 100_000  # characters; the docs say how a longer text avoids being read whole
WORD_GAP = re.compile(r"(?<=\w) (?=\w)")


class Tokenizer:
    """WordPiece, BPE or Unigram, with the ids that Hugging Face's give. Threads may share one."""

    def __init__(self, config: TokenizerConfig) -> None:
        self.config = config
        added = config.added
        normalize = config.normalizer
        template = config.template
        self._raw = Finder({token.content: token for token in added if not token.normalized})
        self._normalized = Finder({normalize(token.content): token for token in added if token.normalized})
        self._before = template.before
        self._after = template.after
        self._keep_end = config.truncation_side == "left"
        self._vocab = config.model.vocab | {token.content: token.id for token in added}
        is_spaced = any(" " in spelling for spelling in self._normalized.tokens)
        self._stops_at_spaces = config.pre_tokenizer.stops_at_spaces(normalize) and not is_spaced
        self._chunks: dict[str, list[int]] = {}  # the ids of what has been seen between two spaces
        by_role = {role: self._vocab[token] for role, token in config.roles.items()}
        unknown = config.model.unk_token

        self.vocab_size: int = max(self._vocab.values()) + 1
        self.unk_id: int | None = by_role.get("unk_token") if unknown is None else self._vocab[unknown]
        self.mask_id: int | None = by_role.get("mask_token")
        self.pad_id: int | None = by_role.get("pad_token")
        specials = [self.unk_id, *(token.id for token in added if token.special), *template.ids]
        self.special_ids: frozenset[int] = frozenset(index for index in specials if index is not None)
        self.num_special_tokens: int = len(template.single) - 1
        self.num_leading_tokens: int = len(template.before)
        self.num_pair_special_tokens: int = len(template.pair) - 2
        self.model_max_length: int | None = config.model_max_length

    @classmethod
    def load(
        cls, name_or_folder: str | Path, *, revision: str | None = None, local_files_only: bool = False
    ) -> "Tokenizer":
        folder = Folder.open(name_or_folder, revision=revision, local_files_only=local_files_only)
        return read_consistent(folder.name, lambda: cls.from_folder(folder))

    @classmethod
    def from_folder(cls, folder: Folder) -> "Tokenizer":
        return cls(read_config(folder))

    @classmethod
    def train(
        cls,
        texts: Iterable[str],
        vocab_size: int = 8000,
        *,
        kind: str = "wordpiece",
        lowercase: bool | None = None,
        specials: Iterable[str] = (),
    ) -> "Tokenizer":
        """Learn at most `vocab_size` tokens, the five standard special ones and `specials` included.

        "wordpiece" is like BERT's, and by default uncased, but it keeps accents; "bpe" is like RoBERTa's.
        """
        from tinyct.text.tokenizer.train import train_bpe, train_config, train_wordpiece

        if kind not in ("wordpiece", "bpe"):
            raise TinyctError(f"kind should be 'wordpiece' or 'bpe', not {kind!r}")
        extra = list(check_texts(specials, "specials"))
        if not all(map(str.strip, extra)):
            raise TinyctError("a special token can't be blank")
        lowercase = kind == "wordpiece" if lowercase is None else bool(lowercase)
        learn = train_bpe if kind == "bpe" else train_wordpiece
        return cls(train_config(check_texts(texts, "texts"), vocab_size, learn, lowercase, extra))

    def lowercased(self) -> "Tokenizer":
        """Return a copy that lower-cases, like sentence-transformers' `do_lower_case`, accents aside."""
        return type(self)(self.config.lowercased())

    def encode(self, text: str, max_length: int | None = None) -> list[int]:
        """Return the ids of a text, special tokens included; at most `max_length` of them."""
        return self.cut(text, max_length)[0]

    def cut(self, text: str, max_length: int | None) -> tuple[list[int], bool]:
        """Return the ids that `encode` gives, and whether any were left out."""
        check_text(text)
        if max_length is None:
            return self._before + self._ids(text) + self._after, False
        room = check_count("max_length", max_length, self.num_special_tokens) - self.num_special_tokens
        ids = self._enough_ids(text, room)
        return self._before + self.keep(ids, room) + self._after, len(ids) > room

    def encode_without_special_tokens(self, text: str, room: int | None = None) -> list[int]:
        """Return the ids of the text alone; at most `room` of them."""
        check_text(text)
        return self._ids(text) if room is None else self.keep(self._enough_ids(text, room), room)

    def with_truncation_side(self, end: bool) -> "Tokenizer":
        """Return a copy that keeps the end of a long text, or else its start."""
        other = copy.copy(self)
        other._keep_end = end
        return other

    def encode_pair(
        self, first: str, second: str, max_length: int | None
    ) -> tuple[list[int], list[int], bool]:
        """Return a pair's ids and segments, and whether any were left out. The longer text is cut first."""
        check_text(first)
        check_text(second)
        if max_length is None:
            ids, segments = self.join(self._ids(first), self._ids(second))
            return ids, segments, False
        specials = self.num_pair_special_tokens
        room = check_count("max_length", max_length, specials) - specials
        a = self._enough_ids(first, room)
        b = self._enough_ids(second, room)
        first_is_longer = len(a) > len(b)
        if room % 2 == 1 and min(len(a), len(b)) > room:
            # The odd token goes to the longer, and neither has been read to its end.
            first_is_longer = self._length(first) > self._length(second)
        share = min(len(a), len(b), room // 2)  # of the shorter
        room_a = room - share if first_is_longer else share
        ids, segments = self.join(self.keep(a, room_a), self.keep(b, room - room_a))
        return ids, segments, len(a) + len(b) > room

    def join(self, *parts: list[int]) -> tuple[list[int], list[int]]:
        """Return the lists of ids joined, with special tokens around them, and the segment of each id."""
        ids, segments = self.config.template.join(parts)
        return ids, segments if self.config.has_segments else [0] * len(ids)

    @property
    def special_token_counts(self) -> tuple[int, int]:
        """Return how many special tokens stand before a single text, and how many after it."""
        return len(self._before), len(self._after)

    def locate(self, text: str) -> tuple[list[int], list[int]]:
        """Return the ids of a text without special tokens, and the offset at which each starts."""
        ids: list[int] = []
        starts: list[int] = []
        for offset, raw in self._raw.split(check_text(text)):
            if isinstance(raw, int):
                ids.append(raw)
                starts.append(offset)
                continue
            normalized, origins = self.config.normalizer.trace(raw, offset)
            for base, part in self._normalized.split(normalized):
                if isinstance(part, int):
                    ids.append(part)
                    starts.append(origins[base])
                    continue
                found, offsets = self._locate_words(part, is_first=offset == base == 0)
                ids += found
                starts += [origins[base + inner] for inner in offsets]
        return ids, starts

    def _locate_words(self, text: str, is_first: bool) -> tuple[list[int], list[int]]:
        ids: list[int] = []
        offsets: list[int] = []
        model = self.config.model
        split = self.config.pre_tokenizer
        end = 0
        respelled = split.respelled(text)
        for word in split(text, is_first):
            pieces, starts = model.cache.get(word) or model.remember(word)
            ids += pieces
            if body := word.lstrip(split.blanks):  # splitting changes nothing but the blanks in front
                position = respelled.index(body, end)
                blanks = len(word) - len(body)
                if len(starts) == 1:
                    offsets.append(position)
                else:
                    offsets += [position + max(start - blanks, 0) for start in starts]
                end = position + len(body)
            else:
                offsets += [min(end, len(text) - 1)] * len(pieces)
        return ids, offsets

    def words(self, text: str | Sequence[str]) -> Words:
        """Return a text's ids, with each word's span and first token. The text may be a list of words."""
        if isinstance(text, str):
            ids, starts = self.locate(text)
            model = self.config.model
            if not isinstance(model, WordPiece) or not model.prefix:
                return found_words(text, ids, starts, None)
            return found_words(text, ids, starts, [x.startswith(model.prefix) for x in self.tokens(ids)])
        if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
            raise TinyctError(f"expected a text or a list of its words, not {type(text).__name__}")
        words = list(map(check_text, text))
        return given_words(words, *self.locate(" ".join(words)), self.unk_id or 0)

    def keep(self, ids: list[int], size: int) -> list[int]:
        return ids[max(len(ids) - size, 0) :] if self._keep_end else ids[:size]

    def _length(self, text: str) -> float:
        """Return how many ids a text has; for a huge one, an estimate from its start."""
        return len(self._ids(text[:HUGE])) * max(len(text) / HUGE, 1)

    def _enough_ids(self, text: str, room: int) -> list[int]:
        """Read ever more of one end of a long text, until more than `room` ids there are certain."""
        # Slicing can spoil one word and the added tokens beside it, at up to three ids to a character.
        word = self.config.model.max_chars or MAX_CHARS
        needed = room + word + 3 * (self._raw.longest + self._normalized.longest) + 2
        size = 8 * needed
        sliceable = not (self._keep_end and (self._raw.overlapping or self._normalized.overlapping))
        while sliceable and 2 * size < len(text):
            ids = self._ids(self._shortened(self._slice(text, size)))
            if len(ids) > needed:
                return ids
            size *= 4
        return self._ids(self._shortened(text))

    def _slice(self, text: str, size: int) -> str:
        part = text[-size:] if self._keep_end else text[:size]
        is_cut_anywhere = self.config.model.max_chars and not self.config.pre_tokenizer.cuts_long_words
        if is_cut_anywhere or size >= HUGE:
            return part
        # The pieces of a word may depend on all of it, however long, so only whole words are taken.
        gaps = [gap.start() for gap in WORD_GAP.finditer(part)]
        if not gaps:
            return ""
        return part[gaps[0] :] if self._keep_end else part[: gaps[-1]]

    def _shortened(self, text: str) -> str:
        """Drop the middle of each huge unknown word. It is one token either way, and slow to read."""
        if len(text) < HUGE or self.config.pre_tokenizer.cuts_long_words:
            return text
        model = self.config.model
        if model.max_chars and text.isascii():  # quicker to read than to shorten
            return text
        reserved = set("".join([*self._raw.tokens, *self._normalized.tokens]))
        sample = set(text[:HUGE] + text[:: len(text) // HUGE])
        forms = ((char, self.config.normalizer(char)) for char in sample)
        fillers = [char for char, form in forms if model.filler(form) and reserved.isdisjoint(char + form)]
        return model.shorten(text, "".join(fillers))

    def _ids(self, text: str) -> list[int]:
        return self._raw.encode(text, self._ids_of_plain, is_first=True)

    def _ids_of_plain(self, text: str, is_first: bool) -> list[int]:
        if not self._stops_at_spaces:
            return self._ids_of_stretch(text, is_first)
        ids: list[int] = []
        cached = self._chunks.get
        for chunk in text.split(" "):
            ids += cached(chunk) or self._remember(chunk)
        return ids

    def _remember(self, chunk: str) -> list[int]:
        ids = self._ids_of_stretch(chunk, is_first=False) if chunk else []
        if len(self._chunks) >= CACHED_WORDS:
            self._chunks.clear()
        if len(chunk) <= MAX_CHARS:
            self._chunks[chunk] = ids
        return ids

    def _ids_of_stretch(self, text: str, is_first: bool) -> list[int]:
        return self._normalized.encode(self.config.normalizer(text), self._ids_of_words, is_first)

    def _ids_of_words(self, text: str, is_first: bool) -> list[int]:
        return self.config.model.encode(self.config.pre_tokenizer(text, is_first))

    @property
    def has_chat_template(self) -> bool:
        return bool(self.config.chat_templates or self.config.settings.get("chat_template"))

    @property
    def empty_id(self) -> int:
        """The id that a model is given for a text without any tokens."""
        return self.unk_id or 0

    @property
    def vocabulary(self) -> Iterable[str]:
        return self._vocab.keys()

    def id_of(self, token: str) -> int | None:
        return self._vocab.get(token)

    @cached_property
    def _tokens(self) -> dict[int, str]:
        return {index: token for token, index in self._vocab.items()}

    def tokens(self, ids: Iterable[int]) -> list[str]:
        try:
            return [self._tokens[index] for index in ids]
        except KeyError as error:
            raise TinyctError(f"no token has the id {error}; the highest is {self.vocab_size - 1}") from None
        except TypeError:
            raise TinyctError("ids should be a flat sequence of whole numbers") from None

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = False) -> str:
        """Return the text of the ids, in its normalised form."""
        skipped = set(self.tokens(self.special_ids) if skip_special_tokens else ())
        return self.config.model.join([token for token in self.tokens(ids) if token not in skipped])

    def write(
        self, directory: Path, model_max_length: int | None = None, reads_segments: bool | None = None
    ) -> None:
        """Write the tokenizer's files into a directory that exists, with another length limit if given."""
        limit = self.model_max_length if model_max_length is None else model_max_length
        if limit is not None:
            limit = check_count("model_max_length", limit, 1)
        write_config(replace(self.config, model_max_length=limit), Path(directory), reads_segments)

    def save(self, path: str | Path) -> None:
        with write_folder(path) as staging:
            self.write(staging)


def check_text(text: str) -> str:
    if not isinstance(text, str):
        raise TinyctError(f"a text should be a str, not {type(text).__name__}")
    return text


def refuse_table(texts: object) -> None:
    """Refuse a whole data frame, since iterating over it gives its columns or their names."""
    has_columns = hasattr(texts, "columns") or hasattr(texts, "column_names")
    if has_columns and getattr(texts, "ndim", 2) != 1:
        raise TinyctError(
            f'expected texts, not a whole {type(texts).__name__}: pass one column, such as table["text"]'
        )


def check_texts(texts: Iterable[str], name: str) -> Iterator[str]:
    refuse_table(texts)
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise TinyctError(f"{name} should be a list of texts, not one {type(texts).__name__}")
    return map(check_text, texts)
