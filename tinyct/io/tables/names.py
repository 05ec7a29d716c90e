"""The column names that the reader knows, and the role that each gives its column."""

import re
from collections.abc import Sequence

COLUMN_ALIASES = {
    "text": "text texts sentence sentences content body",
    "query": "query question",
    "first": "sentence1 sentencea sent1 s1 text1 texta question1 word1 anchor premise",
    "second": "sentence2 sentenceb sent2 s2 text2 textb textpair question2 word2 hypothesis "
    "document doc passage answer",
    "context": "context paragraph",
    "score": "score similarity similarityscore relatedness relatednessscore gold sim",
    "relevance": "relevance relevant",
    "rating": "rating isduplicate",
    "label": "label labels goldlabel",
    "class": "class",
    "category": "category topic sentiment tag",
    "id": "id idx index uid uuid guid qid docid pairid row no nr unnamed0 indexlevel0 "
    "date time timestamp url",
    "detail": "entry number num line page year count length version split subset fold lang language",
}
ROLES = {name: role for role, names in COLUMN_ALIASES.items() for name in names.split()}
TEXT_ROLES = ("text", "query", "first", "second", "context", "positive", "negative")
GRADES = ("score", "relevance", "rating", "label", "class", "grade")  # roles that say how good a pair is

# These names mark a row as a header. A "no" or a "positive" is more often a row's class.
HEADER_NAMES = {name for name, role in ROLES.items() if role != "detail" and name != "no"}
HEADER_NAMES |= {"sent0", "source", "target", "title", "choice1", "choice2"}

# As in pos, negatives, negative_2, hard_neg, positive_passages and doc_neg.
NOUN = "(?:text|sentence|passage|doc|document|context|ctx|answer|example|sample)?"
WRONG = "(?:neg|negative|contradiction|distractor|rejected|wrong|incorrect|irrelevant)"
PATTERNS = {
    "positive": rf"{NOUN}pos(?:itive)?{NOUN}s?\d*",
    "negative": rf"{NOUN}(?:hard)?{WRONG}{NOUN}s?\d*",
    "grade": ".*(?:label|score)",
}


def key(name: str) -> str:
    """Return the name without case, spaces or punctuation, so that "Sentence 1" matches sentence_1."""
    return re.sub(r"[\W_]", "", name[:200].casefold())


def role_of(name: str) -> str:
    """Return the name's role, which is a key of COLUMN_ALIASES or of PATTERNS, or "" for an unknown name."""
    if name == "" or re.search(r"[ _.-](?i:id)$|[a-z]I[dD]$", name):  # pandas gives its index no name
        return "id"
    matching = (role for role, pattern in PATTERNS.items() if re.fullmatch(pattern, key(name)))
    return ROLES.get(key(name)) or next(matching, "")


def roles_of(names: Sequence[str]) -> list[str]:
    """Return the role of each name in a header. Three kinds of name depend on the names beside them."""
    keys = [key(name) for name in names]
    roles = [role_of(name) for name in names]
    for stem in ("sentence", "sent", "s", "text"):
        if {f"{stem}0", f"{stem}1"} <= set(keys):  # counted from 0, as in SimCSE's files
            roles[keys.index(f"{stem}0")] = "first"
            roles[keys.index(f"{stem}1")] = "second"
    has_first = "query" in roles or "first" in roles
    if "pos" in keys and "negative" not in roles and (not has_first or "second" in roles or "text" in roles):
        roles[keys.index("pos")] = ""  # a part of speech
    if not has_first and ("positive" in roles or "second" in roles):  # as in text and text_b
        roles = ["first" if role == "text" else role for role in roles]
    return roles
