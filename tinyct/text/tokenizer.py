"""Text to ids: find the added tokens, normalise, split into words, spell each word, add [CLS] and [SEP]."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.io.section import Section
from tinyct.text.added import AddedToken, Finder
from tinyct.text.learn import learn_pieces
from tinyct.text.load import read_recipe
from tinyct.text.normalize import Normalizer, split_words, table_of
from tinyct.text.recipe import BERT_ROLES, Recipe, bert_template, write_recipe
from tinyct.text.template import Template
from tinyct.text.wordpiece import MAX_CHARS, WordPiece


class Tokenizer:
    """BERT's WordPiece tokenizer, with the ids that Hugging Face's gives. Threads may share one."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        added, normalize = recipe.added, recipe.normalizer
        self._raw = Finder({token.content: token for token in added if not token.normalized})
        self._normalized = Finder({normalize(token.content): token for token in added if token.normalized})
        self._template = Template(Section(recipe.template or {}, "post_processor"))
        self._before, self._after = self._template.before, self._template.after
        self._vocab = ids = recipe.model.vocab | {token.content: token.id for token in added}
        self._tokens = {index: token for token, index in ids.items()}
        by_role = {role: ids[token] for role, token in recipe.roles.items()}

        self.vocab_size: int = max(self._tokens) + 1
        self.unk_id: int = ids[recipe.model.unk_token]
        self.mask_id: int | None = by_role.get("mask_token")
        self.pad_id: int | None = by_role.get("pad_token")
        specials = [token.id for token in added if token.special]
        self.special_ids: frozenset[int] = frozenset([self.unk_id, *specials, *self._template.ids])
        self.overhead: int = len(self._before) + len(self._after)
        self.pair_overhead: int = len(self._template.pair) - 2
        self.model_max_length: int | None = recipe.model_max_length

    @classmethod
    def load(
        cls, name_or_folder: str | Path, *, revision: str | None = None, local_files_only: bool = False
    ) -> "Tokenizer":
        return cls.from_folder(
            Folder.open(name_or_folder, revision=revision, local_files_only=local_files_only)
        )

    @classmethod
    def from_folder(cls, folder: Folder) -> "Tokenizer":
        return cls(read_recipe(folder))

    @classmethod
    def learn(
        cls,
        texts: Iterable[str],
        vocab_size: int = 8000,
        *,
        lowercase: bool = True,
        specials: Iterable[str] = (),
    ) -> "Tokenizer":
        """Learn at most `vocab_size` tokens, the special ones included. Lower-casing strips accents."""
        specials = list(dict.fromkeys([*BERT_ROLES.values(), *specials]))
        check_count("vocab_size", vocab_size, len(specials) + 2)
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise TinyctError(
                f"a vocabulary is learned from a list of texts, not from one {type(texts).__name__}"
            )
        normalize = Normalizer(bool(lowercase), strip_accents=bool(lowercase))
        words = Counter(word for text in texts for word in split_words(normalize(check_text(text))))
        words = Counter({word: count for word, count in words.items() if len(word) <= MAX_CHARS})
        if not words:
            raise TinyctError("the texts hold no words to learn a vocabulary from")
        pieces = specials + learn_pieces(words, vocab_size - len(specials))
        vocab = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
        added = [AddedToken(vocab[token], token) for token in specials]
        model = WordPiece(vocab, BERT_ROLES["unk_token"])
        return cls(Recipe(normalize, model, added, BERT_ROLES, bert_template(BERT_ROLES, vocab)))

    def lowercased(self) -> "Tokenizer":
        """A copy that lower-cases, as sentence-transformers' `do_lower_case` does: accents fare as before."""
        return type(self)(replace(self._recipe, normalizer=self._recipe.normalizer.lowercased()))

    def encode(self, text: str, max_length: int | None = None) -> list[int]:
        """The ids of a text, special tokens included; at most `max_length` of them."""
        return self.cut(text, max_length)[0]

    def cut(self, text: str, max_length: int | None) -> tuple[list[int], bool]:
        """The ids that `encode` gives, and whether any were left out."""
        check_text(text)
        if max_length is None:
            return self._before + self._ids(text) + self._after, False
        room = check_count("max_length", max_length, self.overhead) - self.overhead
        keep_end = self._recipe.truncation_side == "left"
        ids = self._enough_ids(text, room, keep_end)
        kept = ids[max(len(ids) - room, 0) :] if keep_end else ids[:room]
        return self._before + kept + self._after, len(ids) > room

    def cut_pair(self, first: str, second: str, max_length: int | None) -> tuple[list[int], list[int], bool]:
        """The ids and segments of two texts, and whether any were left out. The longer text is cut first."""
        texts = check_text(first), check_text(second)
        if max_length is None:
            return *self.join(*map(self._ids, texts)), False
        room = check_count("max_length", max_length, self.pair_overhead) - self.pair_overhead
        keep_end = self._recipe.truncation_side == "left"
        parts = [self._enough_ids(text, room, keep_end) for text in texts]
        was_cut = len(parts[0]) + len(parts[1]) > room
        shorter, longer = sorted(parts, key=len)
        share = min(len(shorter), room // 2)
        for ids, size in ((shorter, share), (longer, room - share)):
            ids[:] = ids[max(len(ids) - size, 0) :] if keep_end else ids[:size]
        return *self.join(*parts), was_cut

    def join(self, *parts: list[int]) -> tuple[list[int], list[int]]:
        """One or more lists of ids with the template's tokens around them, and the segment of each id."""
        return self._template.join(parts)

    def locate(self, text: str) -> tuple[list[int], list[int]]:
        """The ids of a text without the template's, and the index in the text at which each begins."""
        ids: list[int] = []
        starts: list[int] = []
        normalize, model = self._recipe.normalizer, self._recipe.model
        for offset, raw in self._raw.split(check_text(text)):
            if isinstance(raw, int):
                ids.append(raw)
                starts.append(offset)
                continue
            table = table_of(normalize)
            origins = [offset + n for n, char in enumerate(raw) for _ in table[ord(char)]]
            for base, part in self._normalized.split(normalize(raw)):
                if isinstance(part, int):
                    ids.append(part)
                    starts.append(origins[base])
                    continue
                at = 0
                for word in split_words(part):
                    at = part.index(word, at)
                    pieces = model.encode([word])
                    ids += pieces
                    starts += [origins[base + at + min(n, len(word) - 1)] for n in range(len(pieces))]
                    at += len(word)
        return ids, starts

    def id_of(self, token: str) -> int | None:
        return self._vocab.get(token)

    def _enough_ids(self, text: str, room: int, keep_end: bool) -> list[int]:
        """Read ever more of one end of a long text, until more than `room` ids there are certain."""
        # Slicing can spoil one word and the added tokens beside it, at up to three ids to a character.
        needed = room + self._recipe.model.max_chars + 3 * (self._raw.longest + self._normalized.longest) + 2
        size = 8 * needed
        sliceable = not (keep_end and (self._raw.overlapping or self._normalized.overlapping))
        while sliceable and 2 * size < len(text):
            ids = self._ids(self._shortened(text[-size:] if keep_end else text[:size]))
            if len(ids) > needed:
                return ids
            size *= 4
        return self._ids(self._shortened(text))

    def _shortened(self, text: str) -> str:
        """Drop the middle of each huge word. It is unknown either way, and slow to normalise."""
        if len(text) < 100_000 or text.isascii():
            return text
        reserved = set("".join([*self._raw.tokens, *self._normalized.tokens]))
        forms = {char: self._recipe.normalizer(char) for char in text[:: len(text) // 10_000]}
        plain = [char for char, form in forms.items() if form.isalnum() and reserved.isdisjoint(char + form)]
        letter, limit = f"[{re.escape(''.join(plain))}]", self._recipe.model.max_chars
        huge_word = f"(?<!{letter})({letter}{{{limit}}}){letter}+({letter})"
        return re.sub(huge_word, r"\1\2", text) if plain else text

    def _ids(self, text: str) -> list[int]:
        return self._raw.encode(text, self._ids_of_plain)

    def _ids_of_plain(self, text: str) -> list[int]:
        return self._normalized.encode(self._recipe.normalizer(text), self._ids_of_words)

    def _ids_of_words(self, text: str) -> list[int]:
        return self._recipe.model.encode(split_words(text))

    def tokens(self, ids: Iterable[int]) -> list[str]:
        try:
            return [self._tokens[index] for index in ids]
        except KeyError as error:
            raise TinyctError(f"no token has the id {error}; the highest is {self.vocab_size - 1}") from None
        except TypeError:
            raise TinyctError("ids should be a flat sequence of whole numbers") from None

    def decode(self, ids: Iterable[int]) -> str:
        """The normalised text, special tokens included."""
        return self._recipe.model.join(self.tokens(ids))

    def write(self, directory: Path, model_max_length: int | None = None) -> None:
        """Write the tokenizer's files into a directory that exists, with another length limit if given."""
        limit = self.model_max_length if model_max_length is None else model_max_length
        limit = None if limit is None else check_count("model_max_length", limit, 1)
        write_recipe(replace(self._recipe, model_max_length=limit), Path(directory))

    def save(self, path: str | Path) -> None:
        with write_folder(path) as staging:
            self.write(staging)


def check_text(text: str) -> str:
    if not isinstance(text, str):
        raise TinyctError(f"a text should be a str, not {type(text).__name__}")
    return text
