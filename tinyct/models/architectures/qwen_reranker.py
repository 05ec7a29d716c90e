"""Qwen3-Reranker (Zhang et al. 2025, arXiv:2506.05176): a language model judges a document's relevance.

    score = sigmoid(logit of "yes" - logit of "no"),  as the next token after the question

That difference is one linear layer on the last state. So the model becomes a classifier with one output,
which is also how it is published as Qwen3ForSequenceClassification. Without its prompt its scores mean
nothing.
"""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.backend import to_device, to_host
from tinyct.errors import TinyctError, check_count
from tinyct.models.heads import new_head
from tinyct.nn.layers import meta_init
from tinyct.text.long_text import Segmented
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

# The prompt that the model was trained with, from its model card.
TASK = "Judge whether the Document meets the requirements based on the Query and the Instruct provided."
SYSTEM = f'{TASK} Note that the answer can only be "yes" or "no".'
BEFORE = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n"
AFTER = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"


def question(instruction: str, query: str, document: str) -> str:
    return f"<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}"


class PromptedPair:
    """Makes the tokens of a query and a document. Of a pair that is too long, the document's end is cut."""

    def __init__(self, tokenize: TruncatingTokenizer, instruction: str, method: str) -> None:
        if method != "head":
            raise TinyctError(
                f"this reranker reads a pair within a prompt, so long is 'head', not {method!r}"
            )
        self.tokenize = tokenize
        self.instruction = instruction
        ids_of = tokenize.tokenizer.encode_without_special_tokens
        self.before, self.after = ids_of(BEFORE), ids_of(AFTER)
        around = len(self.before) + len(self.after)
        check_count(
            "max_length, with this model's prompt,",
            tokenize.max_length,
            around + len(ids_of(question(instruction, "a", "a"))),
        )
        self.room = tokenize.max_length - around

    def __call__(self, texts: Sequence[str]) -> list[Segmented]:
        if len(texts) != 2:
            raise TinyctError("this reranker takes pairs of a query and a document")
        middle = self.tokenize.encode_without_special_tokens(question(self.instruction, *texts), self.room)
        ids = self.before + middle + self.after
        return [(ids, [0] * len(ids))]


def make_reranker(encoder: Any, instruction: str | None = None, answers: Sequence[int] = ()) -> None:
    """Give a Qwen3 the prompt, and if it is a language model, the classifier of its yes and no, `answers`."""
    config = encoder.tokenizer.config
    template = str([config.chat_templates, config.settings.get("chat_template")])
    if re.search("""["']document\\\\?["']""", template) and TASK not in template:  # it has that role
        raise TinyctError(
            "this reranker's chat template is not Qwen3-Reranker's, and tinyct runs no template"
        )
    if "classifier" not in encoder.heads:
        encoder.heads = {"classifier": _yes_less_no(encoder, answers)}
    instruction = instruction or INSTRUCTION
    encoder.heads["classifier"].config_entries["tinyct_instruction"] = instruction
    encoder.default_prompt_name = None  # it held the instruction
    settings = {key: value for key, value in config.settings.items() if key != "chat_template"}
    files = {"chat_template.jinja": _chat_template(instruction).encode()}
    encoder.tokenizer = Tokenizer(dataclasses.replace(config, settings=settings, chat_templates=files))


def _yes_less_no(encoder: Any, answers: Sequence[int]) -> Any:
    table = encoder.heads["lm"].table or encoder.transformer.tokens.weight
    yes, no = answers or (encoder.tokenizer.id_of(word) for word in ("yes", "no"))
    if yes not in range(len(table)) or no not in range(len(table)):
        raise TinyctError('this model is no reranker: it has no tokens for "yes" and "no"')
    head = new_head(
        "classifier", encoder.origin.family, encoder.transformer.config, meta_init, labels=["score"]
    )
    difference = to_host(table.data[yes] - table.data[no]).astype(np.float32)
    head.output.weight.data = to_device(difference[None], encoder.device)
    return head


def _chat_template(instruction: str) -> str:
    """Return the prompt as a template, with which sentence-transformers scores a saved model alike."""

    def text_of(role: str) -> str:
        return f"(messages | selectattr('role', 'eq', '{role}') | map(attribute='content') | first)"

    start, between, _ = question(instruction.replace("\0", ""), "\0", "\0").split("\0")
    quoted = [json.dumps(text, ensure_ascii=False) for text in (BEFORE + start, between, AFTER)]
    return (
        "{{ " + " ~ ".join([quoted[0], text_of("query"), quoted[1], text_of("document"), quoted[2]]) + " }}"
    )
