"""Turn a tag for each word into entities.

Anna   Bell   saw  Paris
B-PER  I-PER  O    B-LOC    BIO: begin, inside, outside
B-PER  E-PER  O    S-LOC    BIOES adds end and single; BILOU calls them last and unit
PER    PER    O    LOC      with an O but no prefixes, a run of one tag is an entity
PROPN  PROPN  VERB PROPN    with neither, each word is one
"""

import re
from collections.abc import Iterable, Sequence

from tinyct.errors import warn

PREFIXED = re.compile(r"([BIMELSU])[-_](.+)", re.IGNORECASE)  # M, for middle, is I
OUTSIDE = {"O", "o"}
STARTING = "B", "S", "U"
ENDING = "E", "L", "S", "U"
UNTYPED = "ENTITY"  # the type, where the tags are prefixes alone


class Scheme:
    def __init__(self, tags: Iterable[str]) -> None:
        """Infer the scheme from the whole tag set, since what one tag means depends on the others."""
        tags = set(tags)
        named = tags - OUTSIDE
        are_untyped = "B" in named and named <= set("BIMELSU")
        self.parts: dict[str, tuple[str, str]] = {}  # the prefix and the type of each tag but O
        for tag in named:
            if match := PREFIXED.fullmatch(tag):
                self.parts[tag] = match[1].upper(), match[2]
            elif are_untyped:
                self.parts[tag] = tag, UNTYPED
            else:
                self.parts[tag] = "I" if tags & OUTSIDE else "S", tag

    def entities(self, tags: Sequence[str]) -> list[tuple[str, int, int]]:
        """Return each entity's type, its first word and the word after its last.

        As in CoNLL's own scoring, an I that continues nothing begins an entity.
        """
        found: list[tuple[str, int, int]] = []
        unfinished = None  # the type of the entity that the next word may continue
        for n, tag in enumerate(tags):
            if tag in OUTSIDE:
                unfinished = None
                continue
            prefix, kind = self.parts[tag]
            first = found.pop()[1] if kind == unfinished and prefix not in STARTING else n
            found.append((kind, first, n + 1))
            unfinished = None if prefix in ENDING else kind
        return found


def check_tags(name: str, tags: set[str]) -> None:
    """Warn of tags that will not give the entities that the user has in mind."""
    plain = sorted(tag for tag in tags - OUTSIDE if not PREFIXED.fullmatch(tag))
    if all(map(str.isdecimal, tags)):
        warn(f"{name}: the tags are numbers, so each word counts alone; for entities, write O, B-PER, I-PER")
    elif plain and len(plain) < len(tags - OUTSIDE):
        warn(f"{name}: the tag {plain[0]!r:.40} is taken as a type, though others have a prefix such as B-")
