"""Zero-, one- and few-shot prompting (Brown et al. 2020, arXiv:2005.14165). No weight changes.

The prompt is an instruction, some solved examples and the query. Of the possible answers, the model's is
the one whose tokens have the highest mean log-probability after it.
"""

import functools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from tinyct.data.multiple_choice import choices_of, has_choices
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.reader import Source, examples_of, open_examples
from tinyct.io.tables.columns import choose_columns
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.inference.generate import DecodingState, bos_ids, eos_ids, has_decoder

LAYOUTS = "labelled text", "labelled pair"
TEMPLATES = {1: "{1}\nAnswer:", 2: "{1}\n{2}\nAnswer:"}  # by the number of texts
SLOT = re.compile(r"\{([12]?)\}")
GAP = "\n\n"


def log_probabilities(writer: DecodingState, ids: list[int], answers: list[list[int]]) -> list[np.ndarray]:
    """Of each token of each answer, after `ids`. Those are read once, and the writer stays where it was."""
    writer = writer.branch()
    found = []
    first = writer.read(ids)
    for answer in answers:
        later = [writer.branch().read(answer[:-1], len(answer) - 1)] if answer[1:] else []
        x = np.concatenate([first, *later])
        x = x - x.max(axis=1, keepdims=True)
        found.append(x[np.arange(len(answer)), answer] - np.log(np.exp(x).sum(axis=1)))
    return found


class Prompt:
    """An instruction and solved examples, which a causal model reads once for all the queries."""

    def __init__(self, encoder: TextEncoder, instruction: str, solved: list[str]) -> None:
        self.encoder = encoder
        self.decodes = has_decoder(encoder)
        self.crowded = 0
        self.longest = encoder.max_seq_length if self.decodes else encoder.transformer.config.longest
        self.instruction = [instruction] if instruction else []
        self.solved = solved
        self.start = [] if self.decodes else bos_ids(encoder)
        self.end = eos_ids(encoder)[:1]
        self.opening = functools.cache(self._opening)
        self.primed = functools.lru_cache(2)(self._primed)

    def ids(self, text: str) -> list[int]:
        return self.encoder.tokenizer.encode_without_special_tokens(text, self.longest + 1)

    def _opening(self, dropped: int) -> list[int]:
        return self.ids(GAP.join(self.instruction + self.solved[dropped:]))

    def _primed(self, dropped: int) -> DecodingState:
        writer = DecodingState(self.encoder)
        if ids := self.start + self.opening(dropped):
            writer.read(ids)
        return writer

    def scores(self, query: str, texts: list[str]) -> list[np.ndarray]:
        """Each answer's log-probabilities. To make room, examples are dropped, and the query is never cut."""
        tokenizer = self.encoder.tokenizer
        answers = [self.ids(" " + text) or self.end for text in texts]
        room = self.longest - (tokenizer.num_special_tokens if self.decodes else max(map(len, answers)) - 1)
        for dropped in range(len(self.solved) + 1):
            # The gap goes with the query: at the end of a text, BPE would give it another token.
            ids = self.ids(GAP + query if self.opening(dropped) else query) or self.end
            if len(self.start) + len(self.opening(dropped)) + len(ids) <= room:
                break
        else:
            raise TinyctError(f"the row {query!r:.40} is longer than the model's {self.longest:,} tokens")
        self.crowded += dropped > 0
        if not self.decodes:
            return log_probabilities(self.primed(dropped), ids, answers)
        writer = DecodingState(self.encoder, tokenizer.join(self.opening(dropped) + ids)[0])
        return log_probabilities(writer, [tokenizer.pad_id or 0], answers)


def evaluate_prompting(
    encoder: TextEncoder,
    data: Any,
    *,
    examples: Any = None,
    shots: int | None = None,
    instruction: str = "",
    template: str | None = None,
    words: Mapping[Any, str] | None = None,
    summed: bool = False,
    seed: int = 0,
    progress: bool = False,
    **reading: Any,
) -> dict[str, float]:
    """Accuracy, and that of always giving the commonest answer, on labelled texts, pairs or choices.

    `shots` of the `examples` are drawn once. `words` gives a label the text that stands for it.
    """
    has_decoder(encoder)
    rows, is_choice = _load(data, reading)
    if shots is None:
        shots = 0 if examples is None else 4
    solved = [] if examples is None else _load(examples, reading)[0]
    if (
        check_count("shots", shots, 0) > len(solved)
        or not rows
        or any(len(row) != len(rows[0]) for row in solved)
    ):
        raise TinyctError(
            f"prompting needs rows to score, and for {shots} shots as many examples of their kind"
        )
    count = 1 if is_choice else len(rows[0]) - 1
    labels = sorted({row[-1] for row in rows + solved})
    template = template or ("{1}" if is_choice else TEMPLATES[count])
    words = {str(label): word for label, word in (words or {}).items()}
    if {int(n or 1) for n in SLOT.findall(template)} != {*range(1, count + 1)}:
        raise TinyctError(
            f"the template should hold {' and '.join(['{1}', '{2}'][:count])}, where the texts go"
        )
    if stray := words.keys() - set(() if is_choice else labels):
        raise TinyctError(f"there is a word for the label {min(stray)!r}, and the data has no such label")

    def question(row: tuple[str, ...]) -> tuple[str, list[str], int]:
        """The query, the possible answers, and the right one's number."""
        query = SLOT.sub(lambda slot: row[int(slot[1] or 1) - 1], template)
        if is_choice:
            return query, [*row[1:-1]], int(row[-1])
        return query, [words.get(label, label) for label in labels], labels.index(row[-1])

    drawn = map(question, _draw(solved, shots, check_count("seed", seed, 0)))
    prompt = Prompt(encoder, instruction, [f"{query} {answers[right]}" for query, answers, right in drawn])
    hits = []
    for query, answers, right in map(question, tqdm(rows, disable=None if progress else True, leave=False)):
        hits.append(
            np.argmax([x.sum() if summed else x.mean() for x in prompt.scores(query, answers)]) == right
        )
    if prompt.crowded:
        warn(f"{prompt.crowded:,} of {len(rows):,} rows left room for fewer than {shots} examples")
    commonest = max(Counter(row[-1] for row in rows).values())
    return {"accuracy": 100 * float(np.mean(hits)), "baseline": 100 * commonest / len(rows)}


def _load(data: Any, reading: dict[str, Any]) -> tuple[list[tuple[str, ...]], bool]:
    """The rows, and whether they are choices."""
    with open_examples(Source(data, **reading), LAYOUTS) as table:
        if has_choices(table):
            return choices_of(table), True
        return list(examples_of(table, *choose_columns(table, LAYOUTS))), False


def _draw(rows: list[tuple[str, ...]], count: int, seed: int) -> list[tuple[str, ...]]:
    """At random, but with the labels as even as they can be."""
    rng = np.random.default_rng(seed)
    seen = Counter[str]()
    turns = {}
    for n in rng.permutation(len(rows)):
        seen[rows[n][-1]] += 1
        turns[n] = seen[rows[n][-1]]
    return [rows[n] for n in rng.permutation(sorted(turns, key=turns.__getitem__)[:count])]
