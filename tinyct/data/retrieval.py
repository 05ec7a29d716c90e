"""Queries, documents and qrels, as one data set that serves for training, splitting and scoring."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.examples import fingerprint
from tinyct.data.holdout import choose_held_out
from tinyct.data.overlap import leaking, words_of

MIN_TO_HOLD_OUT = 200  # queries
HELD_OUT = 40, 300  # a tenth of the queries, within these bounds


class Query(NamedTuple):
    """A query and its judged documents, which are given by their positions in the data set's list."""

    text: str
    positives: tuple[int, ...]
    negatives: tuple[int, ...] = ()
    passage: str = ""  # a pseudo-query is matched with this, since its document would give it away
    grades: tuple[float, ...] = ()  # each positive's relevance, unless all are 1
    self_match: int = -1  # the document that is the query itself, which is left out of its ranking

    @property
    def qrels(self) -> dict[int, float]:
        """Return the relevance of each positive."""
        return dict(zip(self.positives, self.grades or itertools.repeat(1.0)))

    @classmethod
    def of(cls, text: str, judged: Mapping[int, float], self_match: int = -1) -> "Query":
        """Make a query from the relevance of each document that is judged. Above 0 is a positive."""
        positives = tuple(n for n, grade in judged.items() if grade > 0)
        negatives = tuple(n for n, grade in judged.items() if grade <= 0)
        grades = tuple(judged[n] for n in positives)
        return cls(text, positives, negatives, "", grades if set(grades) - {1} else (), self_match)

    def renumbered(self, position: Mapping[int, int]) -> "Query":
        """Return the query with its documents at new positions. Those that `position` lacks are dropped."""
        judged: dict[int, float] = {}
        for n, grade in [*self.qrels.items(), *((n, 0.0) for n in self.negatives)]:
            if n in position:  # of two copies of a document, the better grade counts
                judged[position[n]] = max(grade, judged.get(position[n], grade))
        return Query.of(self.text, judged)._replace(passage=self.passage)


@dataclass(frozen=True)
class RetrievalDataset:
    examples: list[Query]
    documents: list[str]
    titles: dict[int, str] = field(default_factory=dict)  # of the documents that have one

    min_examples = 2

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def queries(self) -> list[str]:
        return [query.text for query in self.examples]

    @property
    def fingerprint(self) -> str:
        return f"{fingerprint([query[:4] for query in self.examples])} on {fingerprint(self.documents)}"

    @property
    def grades_fingerprint(self) -> str:
        return fingerprint([query.grades for query in self.examples])

    def inputs(self) -> Iterator[str]:
        return itertools.chain(self.queries, self.documents)

    def with_documents(self, texts: Iterable[str], most: int | None = None) -> "RetrievalDataset":
        """Add documents to search, until there are `most`. A copy of a text that is here is left out."""
        documents = list(self.documents)
        if most is None or len(documents) < most:
            present = set(map(words_of, self.inputs()))
            new_texts = (text for text in dict.fromkeys(texts) if text and words_of(text) not in present)
            documents += itertools.islice(new_texts, None if most is None else most - len(documents))
        # A judged document that a BEIR corpus lacks stands past the end of the list, and must stay there.
        shift = len(documents) - len(self.documents)
        examples = []
        for query in self.examples:
            positives = tuple(n + shift if n >= len(self.documents) else n for n in query.positives)
            examples.append(query._replace(positives=positives))
        return replace(self, examples=examples, documents=documents)

    def without(self, held_out: Iterable[str]) -> "RetrievalDataset":
        """Return the queries and documents that are not held out, and that overlap nothing that is."""
        leaks = leaking(held_out, self.inputs())
        leaking_documents = {n for n, text in enumerate(self.documents) if text in leaks}
        staying: list[Query] = []
        leaving: list[Query] = []
        for query in self.examples:
            if query.text in leaks or leaking_documents.issuperset(query.positives):
                leaving.append(query)
            else:
                staying.append(query)
        # A document that came only with a query that leaves would still be mined, so it leaves too.
        gone = leaking_documents | (_judged(leaving) - _judged(staying))
        kept = [n for n in range(len(self.documents)) if n not in gone]
        position = {n: new for new, n in enumerate(kept)}
        examples = [query.renumbered(position) for query in staying]
        return RetrievalDataset([x for x in examples if x.positives], [self.documents[n] for n in kept])

    def split(self) -> "tuple[RetrievalDataset, RetrievalDataset] | None":
        """Return a data set to train on and one to hold out; or None, if there are too few queries."""
        queries = [query for query in self.examples if not query.passage]
        if len(queries) < MIN_TO_HOLD_OUT:  # then take one pseudo-query of each document
            queries = list({x.positives: x for x in shuffled(self.examples) if x.passage}.values())
        if len(queries) < MIN_TO_HOLD_OUT:
            return None
        rows = [(query.text, *(self.documents[n] for n in query.positives)) for query in queries]
        quota = int(np.clip(len(rows) // 10, *HELD_OUT))
        chosen = choose_held_out(rows, [None] * len(rows), {None: quota})
        if not chosen:
            return None
        training = self.without(text for n in chosen for text in rows[n])
        return training, self._held_out_dataset([queries[n] for n in chosen])

    def _held_out_dataset(self, queries: list[Query]) -> "RetrievalDataset":
        if queries[0].passage:
            examples = [Query(x.text, (n,), (), x.passage) for n, x in enumerate(queries)]
            return RetrievalDataset(examples, [query.passage for query in queries])
        kept = sorted(_judged(queries))
        position = {n: new for new, n in enumerate(kept)}
        documents = [self.documents[n] for n in kept]
        by_text = {text: n for n, text in enumerate(documents)}
        examples = [x.renumbered(position)._replace(self_match=by_text.get(x.text, -1)) for x in queries]
        return RetrievalDataset(examples, documents)

    def passages(self) -> list[str]:
        """Return each document as a pseudo-query would meet it: as a passage, if it has one."""
        passage_of = {query.positives[0]: query.passage for query in self.examples if query.passage}
        return [passage_of.get(n, text) for n, text in enumerate(self.documents)]


def _judged(queries: Iterable[Query]) -> set[int]:
    return {n for query in queries if not query.passage for n in query.positives + query.negatives}


def shuffled(items: Sequence[Any]) -> list[Any]:
    """Return the items in an order that is the same for every seed, so that runs can be compared."""
    return [items[n] for n in np.random.default_rng(0).permutation(len(items))]
