"""Learn a vocabulary: start from characters or bytes, and keep joining the commonest adjacent pair."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from tinyct.errors import TinyctError, check_count
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.added import AddedToken
from tinyct.text.tokenizer.bpe import BPE, SYMBOLS, symbols
from tinyct.text.tokenizer.characters import CHINESE, PUNCTUATION
from tinyct.text.tokenizer.config import TokenizerConfig
from tinyct.text.tokenizer.model import MAX_CHARS, Model
from tinyct.text.tokenizer.normalize import Normalizer
from tinyct.text.tokenizer.pre_tokenizer import SHORT_RUN, PreTokenizer
from tinyct.text.tokenizer.presets import GENERIC_CLASSES, PRESETS
from tinyct.text.tokenizer.template import Template
from tinyct.text.tokenizer.wordpiece import WordPiece

COUNTED_AT_ONCE = 1 << 24  # characters

Pair = tuple[str, str]
Learn = Callable[[Counter[str], list[str], int], Model]  # from the words, the special tokens and a size


def train_config(
    texts: Iterable[str], size: int, learn: Learn, lowercase: bool, extra: Sequence[str] = (), **settings: Any
) -> TokenizerConfig:
    """Learn a vocabulary, and return BERT's or RoBERTa's config with it. For `settings`, see presets.py."""
    bpe = learn is train_bpe
    name = "Roberta" if bpe else "Bert"
    preset = PRESETS[name]
    specials = list(dict.fromkeys([*preset.roles.values(), *extra]))
    check_count("vocab_size", size, len(specials) + (len(SYMBOLS) if bpe else 2))
    if not bpe:
        # Stripping accents would also strip vowels in Hindi and Thai, and the voicing of kana.
        settings = {"do_lower_case": lowercase, "strip_accents": False} | settings
    settings = preset.settings | settings
    # NFC gives a letter and its accent one spelling, however they were typed.
    normalizers = filter(None, [{"type": "NFC"}, preset.normalizer(settings, [])])
    normalize = Normalizer(JsonConfig({"type": "Sequence", "normalizers": [*normalizers]}, "normalizer"))
    splitter = preset.pre_tokenizer(settings)
    if learn is train_wordpiece:  # to WordPiece a long word is unknown, and in Thai a sentence is one word
        cut = {"type": "Split", "pattern": {"Regex": SHORT_RUN}, "behavior": "Isolated", "invert": False}
        splitter = {"type": "Sequence", "pretokenizers": [splitter, cut]}
    split = PreTokenizer(JsonConfig(splitter, "pre_tokenizer"))
    counted = normalize.lowercased() if bpe and lowercase else normalize

    words: Counter[str] = Counter()
    if split.stops_at_spaces(counted):  # so what recurs between spaces is normalised only once
        for chunks, count in chunk_counts(texts):
            for word, times in Counter(split(counted(chunks))).items():
                words[word] += count * times
    else:
        for text in texts:
            words.update(split(counted(text)))
    for word in [word for word in words if len(word) > MAX_CHARS]:
        count = words.pop(word)
        if bpe:  # which still has to spell it
            words[word[:MAX_CHARS]] += count
    if not any(map(str.strip, words)):
        raise TinyctError("the texts hold no words to learn a vocabulary from")

    model = learn(words, specials, size)
    # "<mask>" stands for a word together with the space before it.
    added = [AddedToken(model.vocab[token], token, lstrip=bpe and token == "<mask>") for token in specials]
    template = Template(JsonConfig(preset.template(preset.roles, model.vocab), "post_processor"))
    # transformers' BertTokenizer would build its own steps. The generic class follows tokenizer.json.
    inputs = ["input_ids", "attention_mask"] if bpe else ["input_ids", "token_type_ids", "attention_mask"]
    settings = {"model_input_names": inputs}
    config = TokenizerConfig(
        normalize, split, model, template, added, preset.roles, GENERIC_CLASSES[0], settings
    )
    return config.lowercased() if lowercase and bpe else config


def chunk_counts(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Count the runs of text between spaces. To bound memory, a run may be counted in several parts."""
    chunks: Counter[str] = Counter()
    characters = 0
    for text in texts:
        chunks.update(text.split(" "))
        characters += len(text)
        if characters > COUNTED_AT_ONCE:
            yield from _joined_by_count(chunks)
            chunks.clear()
            characters = 0
    yield from _joined_by_count(chunks)


def _joined_by_count(counts: Counter[str]) -> Iterator[tuple[str, int]]:
    """Yield the chunks of each count as one text, since one call on a long text is faster than many calls."""
    by_count = defaultdict(list)
    for chunk, count in counts.items():
        by_count[count].append(chunk)
    for count, chunks in by_count.items():
        yield " ".join(chunks), count


def train_bpe(words: Counter[str], specials: list[str], size: int) -> BPE:
    vocab = {piece: index for index, piece in enumerate(dict.fromkeys(specials + SYMBOLS))}
    pairs: dict[Pair, None] = {}  # a set that keeps its order
    joined = merges(words, symbols, "")
    while len(vocab) < size and (merge := next(joined, None)):
        pair, piece = merge
        pairs[pair] = None
        vocab.setdefault(piece, len(vocab))
    return BPE(JsonConfig({"vocab": vocab, "merges": list(pairs)}, "model"))


def alphabet(words: Counter[str], specials: list[str], size: int) -> dict[str, None]:
    """Return the special tokens, then the commonest characters."""
    letters: Counter[str] = Counter()
    for word, count in words.items():
        for char in word:
            letters[char] += count

    pieces = dict.fromkeys(specials)
    for char in sorted(letters, key=lambda char: (-letters[char], char)):
        # Wherever a letter was seen, it may come to start a word or go on with one.
        forms = [char] if CHINESE.match(char) or PUNCTUATION.match(char) else [char, "##" + char]
        if len(pieces) + len(forms) <= size:
            pieces.update(dict.fromkeys(forms))
    return pieces


def train_wordpiece(words: Counter[str], specials: list[str], size: int) -> WordPiece:
    pieces = alphabet(words, specials, size)
    known = set(pieces)
    words = Counter({word: count for word, count in words.items() if known.issuperset(word)})
    joined = merges(words, lambda word: [word[0], *("##" + char for char in word[1:])], "##")
    while len(pieces) < size and (merge := next(joined, None)):
        _, piece = merge
        pieces[piece] = None
    return wordpiece(pieces)


def train_words(words: Counter[str], specials: list[str], size: int, least: int, spelled: bool) -> WordPiece:
    """Learn whole words, commonest first. Others, and punctuation, are unknown unless `spelled`."""
    pieces = alphabet(words, specials, size // 2) if spelled else dict.fromkeys(specials)
    for word in sorted(words, key=lambda word: (-words[word], word)):
        if len(pieces) < size and words[word] >= least and (spelled or not PUNCTUATION.match(word)):
            pieces[word] = None
    if len(pieces) == len(specials):
        raise TinyctError(f"no word occurs {least} times: give more text, or a lower min_count")
    return wordpiece(pieces)


def wordpiece(pieces: Iterable[str]) -> WordPiece:
    vocab = {piece: index for index, piece in enumerate(pieces)}
    return WordPiece(JsonConfig({"vocab": vocab, "unk_token": "[UNK]"}, "model"))


def merges(words: Counter[str], spell: Callable[[str], list[str]], prefix: str) -> Iterator[tuple[Pair, str]]:
    """Yield each pair in turn, and the piece that it makes. A merge touches only the words with its pair.

    Ties go by spelling, so the order of the words doesn't matter.
    """
    spellings = {word: spell(word) for word in words}
    counts: defaultdict[Pair, int] = defaultdict(int)
    holders: defaultdict[Pair, set[str]] = defaultdict(set)
    for word, spelling in spellings.items():
        for pair in pairwise(spelling):
            counts[pair] += words[word]
            holders[pair].add(word)
    heap = [(-count, pair) for pair, count in counts.items()]
    heapq.heapify(heap)

    while heap:
        negative_count, best = heapq.heappop(heap)
        if -negative_count != counts[best]:  # out of date: the pair was pushed again with its new count
            continue
        left, right = best
        piece = left + right.removeprefix(prefix)
        changes: defaultdict[Pair, int] = defaultdict(int)
        for word in holders.pop(best):
            spelling = spellings[word]
            count = words[word]
            for i, symbol in enumerate(spelling):  # the list shrinks only ahead of i
                if symbol != left or spelling[i + 1 : i + 2] != [right]:
                    continue
                spelling[i : i + 2] = [piece]
                changes[best] -= count
                if i > 0:
                    changes[spelling[i - 1], left] -= count
                    changes[spelling[i - 1], piece] += count
                    holders[spelling[i - 1], piece].add(word)
                if i + 1 < len(spelling):
                    changes[right, spelling[i + 1]] -= count
                    changes[piece, spelling[i + 1]] += count
                    holders[piece, spelling[i + 1]].add(word)
        for pair, change in changes.items():
            counts[pair] += change
            if change and counts[pair]:
                heapq.heappush(heap, (-counts[pair], pair))
        yield best, piece
