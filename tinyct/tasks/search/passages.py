"""Cut a long text into overlapping passages, so that all of it can be found.

A text of about a page is mostly on one topic, so its passages are as long as the model can read, and it is
one passage if it fits. A longer text gets short passages, since one vector of many sentences blurs each fact.

A passage is made of whole sentences. It ends early at a heading or a paragraph. The next one repeats its last
sentence, if that leaves room for a new one and no heading comes between them.
"""

import re
from collections.abc import Iterator

from tinyct.models.text_encoder import TextEncoder
from tinyct.text.chunking import TextBlocks

PAGE = 768  # tokens
SHORT_PASSAGE = 24  # that is one long sentence, or a few short ones
LONGEST_SENTENCE = 96  # a longer one is cut at its commas, or else between words
HEADING = re.compile(r"(?m)^(#{1,6} |.+\n(={3,}|-{3,}|~{3,})\s*$)")  # in Markdown, or in reStructuredText
BLANK_LINE = re.compile(r"\n\s*\n")


def passage_spans(text: str, encoder: TextEncoder, prompt: str) -> list[tuple[int, int]]:
    """Return where each passage starts and ends, in characters."""
    tokenizer = encoder.tokenizer
    limit = min(encoder.max_seq_length, PAGE)
    is_surely_short = len(text) + len(prompt) + tokenizer.num_special_tokens < limit and text.isascii()
    if is_surely_short or not tokenizer.cut(prompt + text, limit)[1]:
        return [(0, len(text))]
    size = limit - len(tokenizer.encode(prompt)) - 2  # a word at a passage's edge may be spelled otherwise
    sentences = TextBlocks(text, tokenizer, max(min(size, LONGEST_SENTENCE), 1), merge=False)
    if sum(sentences.sizes) > PAGE:
        size = min(size, SHORT_PASSAGE)
    spans = [(sentences.span(first)[0], sentences.span(last)[1]) for first, last in _runs(sentences, size)]
    return [(start, end) for start, end in spans if start < end] or [(0, len(text))]


def _runs(sentences: TextBlocks, size: int) -> Iterator[tuple[int, int]]:
    """Yield the first and the last sentence of each passage."""
    text = sentences.text
    sizes = sentences.sizes
    first = tokens = previous_end = 0
    for n, count in enumerate(sizes):
        start, end = sentences.span(n)
        is_heading = HEADING.match(text, start, end + 200) is not None
        is_paragraph = BLANK_LINE.search(text, previous_end, start) is not None
        is_break = (is_heading and tokens > size // 8) or (is_paragraph and tokens > size // 2)
        if n and (is_break or tokens + count > size):
            yield first, n - 1
            overlaps = not is_heading and first < n - 1 and sizes[n - 1] + count <= size
            first = n - 1 if overlaps else n
            tokens = sum(sizes[first:n])
        tokens += count
        previous_end = end
    while first and tokens + sizes[first - 1] <= size and not HEADING.match(text, sentences.span(first)[0]):
        first -= 1  # the last passage reaches back until it is full, since a scrap has little meaning
        tokens += sizes[first]
    if len(sentences):
        yield first, len(sentences) - 1
