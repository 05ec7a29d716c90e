"""The column names that the reader knows, and what each says of its column."""

import re
from collections.abc import Sequence

_NAMES = {
    "text": "text texts sentence sentences content body",
    "first": "sentence1 sentencea sent1 s1 text1 texta question1 word1 anchor query question premise",
    "second": "sentence2 sentenceb sent2 s2 text2 textb question2 word2 "
    "document doc passage answer hypothesis",
    "score": "score similarity similarityscore relatedness relatednessscore gold sim",
    "label": "label labels goldlabel",
    "category": "category topic sentiment tag",
    "rating": "rating class relevance relevant isduplicate",
    "id": "id idx index uid uuid guid qid docid pairid row no nr unnamed0 indexlevel0 "
    "date time timestamp url",
    "detail": "entry number num line page year count length version split subset fold lang language",
}
MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}

# As in pos, negatives, negative_2, hard_neg, positive_passages and doc_neg.
_NOUN = "(?:text|sentence|passage|doc|document|context|ctx|answer|example|sample)?"
POSITIVE = re.compile(rf"{_NOUN}pos(?:itive)?{_NOUN}s?\d*")
_WRONG = "(?:neg|negative|contradiction|distractor|rejected|wrong|incorrect|irrelevant)"
NEGATIVE = re.compile(rf"{_NOUN}(?:hard)?{_WRONG}{_NOUN}s?\d*")
PUNCTUATION = re.compile(r"[\W_]")
NUMBERED = re.compile(r"(sentence|sent|s|text|question|word)(\d)")

# The names that mark a row as a header. A "no" or a "positive" is more often a row's class.
KNOWN = {name for name, meaning in MEANINGS.items() if meaning != "detail" and name != "no"}
KNOWN |= {"sent0", "source", "target", "context", "choice1", "choice2"}


def key(name: str) -> str:
    """Names match whatever their case, spaces and punctuation: "Sentence 1" is sentence_1."""
    return PUNCTUATION.sub("", name[:200].casefold())


def meaning(name: str) -> str:
    """A key of _NAMES; "positive" or "negative"; "grade" for such as human_score; or "" if it is unknown."""
    plain = key(name)
    if plain in MEANINGS:
        return MEANINGS[plain]
    if name == "" or re.search(r"[ _.-](?i:id)$|[a-z]I[dD]$", name):  # pandas gives its index no name
        return "id"
    if POSITIVE.fullmatch(plain):
        return "positive"
    if NEGATIVE.fullmatch(plain):
        return "negative"
    return "grade" if plain.endswith(("label", "score")) else ""


def meanings(names: Sequence[str]) -> list[str]:
    """The meaning of each name of a header. A few depend on the names beside them."""
    keys = [key(name) for name in names]
    found = [meaning(name) for name in names]
    for i, plain in enumerate(keys):
        numbered = NUMBERED.fullmatch(plain)
        if numbered and f"{numbered[1]}0" in keys:  # counted from 0, as in sent0 and sent1
            found[i] = MEANINGS.get(f"{numbered[1]}{int(numbered[2]) + 1}", "")
    lacks_second = "first" in found and "second" not in found and "text" not in found
    if "pos" in keys and "negative" not in found and not lacks_second:
        found[keys.index("pos")] = ""  # a part of speech
    return found
