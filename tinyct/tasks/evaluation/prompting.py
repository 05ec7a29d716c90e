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
from tinyct.tasks.evaluation.metrics import log_softmax
from tinyct.tasks.inference.generate import DecodingState, bos_ids, eos_ids, has_decoder

LAYOUTS = "labelled text", "labelled pair"
TEMPLATES = {1: "{1}\nAnswer:", 2: "{1}\n{2}\nAnswer:"}  # by the number of texts
SLOT = re.compile(r"\{([12]?)\}")
GAP = "\n\n"


def log_probabilities(state: DecodingState, ids: list[int], answers: list[list[int]]) -> list[np.ndarray]:
    """Return the log-probability of each token of each answer after `ids`. `state` is left unchanged."""
    state = state.branch()
    first_logits = state.read(ids)  # computed once, for all the answers
    result = []
    for answer in answers:
        logits = first_logits
        if len(answer) > 1:
            logits = np.concatenate([first_logits, state.branch().read(answer[:-1], len(answer) - 1)])
        result.append(log_softmax(logits)[np.arange(len(answer)), answer])
    return result


class Prompt:
    """An instruction and solved examples, which a causal model reads once for all the queries."""

    def __init__(self, encoder: TextEncoder, instruction: str, solved: list[str]) -> None:
        self.encoder = encoder
        self.is_seq2seq = has_decoder(encoder)
        self.num_shortened = 0
        self.longest = encoder.max_seq_length if self.is_seq2seq else encoder.transformer.config.longest
        self.instruction = [instruction] if instruction else []
        self.solved = solved
        self.start = [] if self.is_seq2seq else bos_ids(encoder)
        self.end = eos_ids(encoder)[:1]
        self.prefix_ids = functools.cache(self._prefix_ids)
        self.prefix_state = functools.lru_cache(2)(self._prefix_state)

    def ids(self, text: str) -> list[int]:
        return self.encoder.tokenizer.encode_without_special_tokens(text, self.longest + 1)

    def _prefix_ids(self, dropped: int) -> list[int]:
        return self.ids(GAP.join(self.instruction + self.solved[dropped:]))

    def _prefix_state(self, dropped: int) -> DecodingState:
        state = DecodingState(self.encoder)
        if ids := self.start + self.prefix_ids(dropped):
            state.read(ids)
        return state

    def scores(self, query: str, texts: list[str]) -> list[np.ndarray]:
        """Return each answer's log-probabilities. Examples are dropped to make room; the query stays."""
        tokenizer = self.encoder.tokenizer
        answers = [self.ids(" " + text) or self.end for text in texts]
        reserved = tokenizer.num_special_tokens if self.is_seq2seq else max(map(len, answers)) - 1
        for dropped in range(len(self.solved) + 1):
            # The gap goes with the query: at the end of a text, BPE would give it another token.
            ids = self.ids(GAP + query if self.prefix_ids(dropped) else query) or self.end
            if len(self.start) + len(self.prefix_ids(dropped)) + len(ids) + reserved <= self.longest:
                break
        else:
            raise TinyctError(f"the row {query!r:.40} is longer than the model's {self.longest:,} tokens")
        if dropped:
            self.num_shortened += 1
        if not self.is_seq2seq:
            return log_probabilities(self.prefix_state(dropped), ids, answers)
        state = DecodingState(self.encoder, tokenizer.join(self.prefix_ids(dropped) + ids)[0])
        return log_probabilities(state, [tokenizer.pad_id or 0], answers)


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
    **read_options: Any,
) -> dict[str, float]:
    """Return the accuracy on labelled texts, pairs or choices, and that of the majority class.

    `shots` of the `examples` are drawn once. `words` gives a label the text that stands for it.
    """
    has_decoder(encoder)  # raises if the model cannot generate
    rows, is_choice = _load(data, read_options)
    if shots is None:
        shots = 0 if examples is None else 4
    solved = [] if examples is None else _load(examples, read_options)[0]
    check_count("shots", shots, 0)
    if shots > len(solved) or not rows or any(len(row) != len(rows[0]) for row in solved):
        raise TinyctError(
            f"prompting needs rows to score, and for {shots} shots as many examples of their kind"
        )
    count = 1 if is_choice else len(rows[0]) - 1
    labels = sorted({row[-1] for row in rows + solved})
    template = template or ("{1}" if is_choice else TEMPLATES[count])
    words = {str(label): word for label, word in (words or {}).items()}
    if {int(n or 1) for n in SLOT.findall(template)} != set(range(1, count + 1)):
        slots = "{1}" if count == 1 else "{1} and {2}"
        raise TinyctError(f"the template should hold {slots}, where the texts go")
    if unknown := words.keys() - set(() if is_choice else labels):
        raise TinyctError(f"there is a word for the label {min(unknown)!r}, and the data has no such label")

    def question(row: tuple[str, ...]) -> tuple[str, list[str], int]:
        """Return a row's query, its possible answers, and the index of the right one."""
        query = SLOT.sub(lambda slot: row[int(slot[1] or 1) - 1], template)
        if is_choice:
            return query, [*row[1:-1]], int(row[-1])
        return query, [words.get(label, label) for label in labels], labels.index(row[-1])

    drawn = map(question, _draw(solved, shots, check_count("seed", seed, 0)))
    prompt = Prompt(encoder, instruction, [f"{query} {answers[right]}" for query, answers, right in drawn])
    correct = []
    for query, answers, right in map(question, tqdm(rows, disable=None if progress else True, leave=False)):
        scores = [log_p.sum() if summed else log_p.mean() for log_p in prompt.scores(query, answers)]
        correct.append(np.argmax(scores) == right)
    if prompt.num_shortened:
        warn(f"{prompt.num_shortened:,} of {len(rows):,} rows left room for fewer than {shots} examples")
    commonest = max(Counter(row[-1] for row in rows).values())
    return {"accuracy": 100 * float(np.mean(correct)), "baseline": 100 * commonest / len(rows)}


def _load(data: Any, read_options: dict[str, Any]) -> tuple[list[tuple[str, ...]], bool]:
    """Return the rows, and whether they are multiple choice."""
    with open_examples(Source(data, **read_options), LAYOUTS) as table:
        if has_choices(table):
            return choices_of(table), True
        return list(examples_of(table, *choose_columns(table, LAYOUTS))), False


def _draw(rows: list[tuple[str, ...]], count: int, seed: int) -> list[tuple[str, ...]]:
    """Draw `count` rows at random, with the labels as balanced as they can be."""
    rng = np.random.default_rng(seed)
    seen = Counter[str]()
    turns = {}
    for n in rng.permutation(len(rows)):
        seen[rows[n][-1]] += 1
        turns[n] = seen[rows[n][-1]]
    return [rows[n] for n in rng.permutation(sorted(turns, key=turns.__getitem__)[:count])]
