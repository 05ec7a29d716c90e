"""Reads what a folder says of how its classifier scores a pair: the activation, and a reranker's prompt."""

from typing import Any

from tinyct.io.folder import Folder
from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.architectures.qwen_reranker import make_reranker


def read_cross_encoder(encoder: Any, general: JsonConfig, logit_score: Folder | None) -> None:
    """`general` is config_sentence_transformers.json, and `logit_score` the folder of such a module."""
    is_qwen3 = encoder.origin.family.model_type == "qwen3"
    instruction = encoder.prompts.get(encoder.default_prompt_name or "")
    if logit_score is not None:
        file = logit_score.config("config.json")
        if not is_qwen3 or "lm" not in encoder.heads:
            raise file.error("of the language models that rerank, only Qwen3-Reranker is supported")
        make_reranker(
            encoder, instruction, [file.get(key, int) for key in ("true_token_id", "false_token_id")]
        )
    head = encoder.heads.get("classifier")
    if head is None:
        raise general.error("a CrossEncoder needs a model for sequence classification")
    is_published = logit_score is None and "tinyct_format" not in encoder.origin.config
    if is_qwen3 and is_published and len(head.labels) == 1 and encoder.tokenizer.has_chat_template:
        make_reranker(encoder, instruction)
    if general.values.get("model_type") != "CrossEncoder":
        return
    if encoder.default_prompt_name is not None:  # any other classifier reads its texts as they are
        general.choice("default_prompt_name", None)
    if (activation := general.get("activation_fn", str, None)) is not None:  # it overrules config.json's
        head.config_entries["sentence_transformers"] = {"activation_fn": activation}
