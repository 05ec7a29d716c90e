"""Make pseudo-queries from documents: a title, or a sentence taken out, must find the text beside it.

The second is the inverse cloze task (Lee, Chang and Toutanova 2019, arXiv:1906.00300).
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tinyct.text.chunking import SENTENCE_END

# Also after a word in another script, where no capital need follow, and between paragraphs.
BREAK = re.compile(SENTENCE_END.pattern + r"|[^\s\x00-\x7f]{2}[.!?।؟]+\s+|\n\r?\n")
MAX_DOCUMENTS = 10_000  # the most that queries are made from
MAX_SENTENCES = 5  # the most that are taken out of one document
# In bytes of UTF-8, which follow the number of tokens in any script better than characters do.
QUERY_SIZES = range(25, 400)
PASSAGE_SIZE = 300  # whole sentences are added until a passage has this much


def make_pseudo_queries(
    documents: Sequence[str], titles: Mapping[int, str]
) -> Iterator[tuple[int, str, str]]:
    """Yield a document's position, a pseudo-query, and a passage of that document without the query."""
    rng = np.random.default_rng(0)
    title_counts = Counter(titles.values())
    for n in np.sort(rng.permutation(len(documents))[:MAX_DOCUMENTS]).tolist():
        title = titles.get(n, "")
        sentences = sentences_of(f"{documents[n]} ".removeprefix(f"{title} "))
        if title_counts[title] == 1 and sentences:  # a title such as "Introduction" names no one document
            yield n, title, _passage(sentences)
        if len(sentences) < 2:
            continue
        usable = [k for k, sentence in enumerate(sentences) if _size(sentence) in QUERY_SIZES]
        count = min(1 + len(sentences) // 12, MAX_SENTENCES)
        for k in rng.permutation(usable)[:count].tolist():
            start = max(k - 1, 0)  # the sentence before it, those after it, and then the rest
            around = [*sentences[start:k], *sentences[k + 1 :], *sentences[:start]]
            yield n, sentences[k], _passage(around)


def sentences_of(text: str) -> list[str]:
    cuts = [0, *(end.end() for end in BREAK.finditer(text)), len(text)]
    parts = (text[start:stop].strip() for start, stop in itertools.pairwise(cuts))
    return list(dict.fromkeys(part for part in parts if part))


def _passage(sentences: list[str]) -> str:
    sizes = np.cumsum([*map(_size, sentences)])
    return " ".join(sentences[: sizes.searchsorted(PASSAGE_SIZE) + 1])


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
