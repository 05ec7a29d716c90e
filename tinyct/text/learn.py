"""Learn a WordPiece vocabulary: start from the characters, and keep joining the commonest adjacent pair."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tinyct.text.characters import CHINESE, PUNCTUATION

Pair = tuple[str, str]


def learn_pieces(words: Counter[str], size: int) -> list[str]:
    """At most `size` pieces. Ties go by spelling, so the order of the words doesn't matter."""
    letters: Counter[str] = Counter()
    for word, count in words.items():
        for char in word:
            letters[char] += count

    pieces: dict[str, None] = {}  # a set that keeps its order
    for char in sorted(letters, key=lambda char: (-letters[char], char)):
        # Wherever a letter was seen, it may come to start a word or go on with one.
        forms = [char] if CHINESE.match(char) or PUNCTUATION.match(char) else [char, "##" + char]
        if len(pieces) + len(forms) <= size:
            pieces.update(dict.fromkeys(forms))

    known = set(pieces)
    joined = merges(Counter({word: count for word, count in words.items() if known.issuperset(word)}))
    while len(pieces) < size and (piece := next(joined, None)):
        pieces[piece] = None
    return list(pieces)


def merges(words: Counter[str]) -> Iterator[str]:
    """Yield the piece that each merge makes. A merge touches only the words that hold its pair."""
    spellings = {word: [word[0], *("##" + char for char in word[1:])] for word in words}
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
        piece = left + right.removeprefix("##")
        changes: defaultdict[Pair, int] = defaultdict(int)
        for word in holders.pop(best):
            spelling, count = spellings[word], words[word]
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
        yield piece
