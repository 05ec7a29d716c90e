"""Flatten a JSON document into records. SQuAD's and LlamaIndex's formats are known by their keys."""

from typing import Any

from tinyct.io.tables.cells import as_list
from tinyct.io.tables.names import role_of
from tinyct.io.tables.source import Source, excerpt


def records_of(source: Source, document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return list(as_list(document))
    try:
        if {"queries", "corpus", "relevant_docs"} <= document.keys():
            return _llama_index(document)
        articles = document.get("data")
        if isinstance(articles, list) and any(isinstance(x, dict) and "paragraphs" in x for x in articles):
            return _squad(articles)
    except (KeyError, TypeError, AttributeError) as error:
        raise source.error(
            f"it has the keys of SQuAD or of LlamaIndex, but not all that follows: {error!r}"
        ) from None
    holds_rows = [name for name, value in document.items() if isinstance(value, list | dict)]
    if holds_rows and not any(role_of(name) in ("text", "query", "first", "context") for name in document):
        keys = ", ".join(map(excerpt, list(document)[:10]))
        raise source.error(
            f"it is one object with the keys {keys}, and not a list of rows: "
            f"save the rows of one key, such as {excerpt(holds_rows[0])}, as a file of their own"
        )
    return [document]


def _squad(articles: list[Any]) -> list[Any]:
    """Return a record for each question, in the flat form of the datasets library."""
    return [
        {
            "title": article.get("title"),
            "context": paragraph["context"],
            "question": question["question"],
            "is_impossible": bool(question.get("is_impossible")),
        }
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def is_unanswerable(record: Any) -> bool:
    """Return whether the record is a SQuAD 2.0 question that its paragraph does not answer."""
    if not isinstance(record, dict):
        return False
    answers = record.get("answers")
    return record.get("is_impossible") is True or (isinstance(answers, dict) and answers.get("text") == [])


def _llama_index(document: dict[str, Any]) -> list[Any]:
    """Return a record for each query, and then one with no query for each document that answers none."""
    corpus, relevant = document["corpus"], document["relevant_docs"]
    records = [
        {"query": query, "positive": [corpus[name] for name in relevant.get(query_id, ())]}
        for query_id, query in document["queries"].items()
    ]
    used = {name for names in relevant.values() for name in names}
    return records + [{"query": "", "positive": [text]} for name, text in corpus.items() if name not in used]
