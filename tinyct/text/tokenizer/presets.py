"""The tokenizer classes of transformers 5.

Such a class takes the vocabulary from tokenizer.json, and builds the other steps from a few settings.
"""

from dataclasses import dataclass, field
from typing import Any

from tinyct.text.tokenizer.pre_tokenizer import META, QWEN_WORD, SPLIT_AFTER_SPACES

Spec = dict[str, Any]  # a step, as tokenizer.json writes it


@dataclass(frozen=True)
class Preset:
    model: str
    roles: dict[str, str]  # the special tokens, such as "mask_token": "[MASK]"
    templates: tuple[str, str]  # for one text and for two: A, B or a role, each with its segment unless 0
    settings: dict[str, Any]  # what it reads in tokenizer_config.json, with the defaults
    unk_id: int | None = None  # in a Unigram vocabulary; None for wherever the unknown token stands
    extra: list[str] = field(default_factory=list)  # further special tokens
    keeps_template: bool = False  # if tokenizer.json has one

    def normalizer(self, settings: Spec, charsmaps: list[Spec]) -> Spec:
        lowercase = bool(settings.get("do_lower_case"))
        if self.model == "WordPiece":
            return {
                "type": "BertNormalizer",
                "clean_text": True,
                "handle_chinese_chars": bool(settings["tokenize_chinese_chars"]),
                "strip_accents": settings["strip_accents"],
                "lowercase": lowercase,
            }
        steps: list[Spec] = []
        if "do_lower_case" in settings:  # ALBERT and XLNet
            steps += [{"type": "Replace", "pattern": {"String": old}, "content": '"'} for old in ("``", "''")]
            if not settings.get("keep_accents"):
                steps += [{"type": "NFKD"}, {"type": "StripAccents"}]
            if lowercase:
                steps.append({"type": "Lowercase"})
        if self.model == "Unigram":
            steps += charsmaps[:1]
        return {"type": "Sequence", "normalizers": steps} if steps else {}

    def pre_tokenizer(self, settings: Spec) -> Spec:
        prepend = bool(settings.get("add_prefix_space", True))
        if self.model == "WordPiece":
            return {"type": "BertPreTokenizer"}
        if self.model == "BPE":
            return {"type": "ByteLevel", "add_prefix_space": prepend, "trim_offsets": True}
        meta = {"type": "Metaspace", "replacement": META, "prepend_scheme": "always" if prepend else "never"}
        return {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, meta]}

    def template(self, roles: dict[str, str], ids: dict[str, int]) -> Spec:
        """Return the post-processor. Raise KeyError for a role that has no token."""
        spec: Spec = {"type": "TemplateProcessing", "single": [], "pair": [], "special_tokens": {}}
        for key, template in zip(("single", "pair"), self.templates):
            for item in template.split():
                name, _, segment = item.partition(":")
                kind = "Sequence" if name in ("A", "B") else "SpecialToken"
                if kind == "SpecialToken":
                    name = roles[f"{name}_token"]
                    spec["special_tokens"][name] = {"id": name, "ids": [ids[name]], "tokens": [name]}
                spec[key].append({kind: {"id": name, "type_id": int(segment or 0)}})
        return spec


class Qwen2Preset(Preset):
    def normalizer(self, settings: Spec, charsmaps: list[Spec]) -> Spec:
        return {"type": "NFC"}

    def pre_tokenizer(self, settings: Spec) -> Spec:
        split = {"type": "Split", "pattern": {"Regex": QWEN_WORD}, "behavior": "Isolated", "invert": False}
        to_bytes = super().pre_tokenizer(settings) | {"use_regex": False}
        return {"type": "Sequence", "pretokenizers": [split, to_bytes]}


class LlamaPreset(Preset):
    def pre_tokenizer(self, settings: Spec) -> Spec:
        scheme = "always" if settings["legacy"] else "first"
        if not settings["add_prefix_space"]:
            scheme = "never"
        return {"type": "Metaspace", "replacement": META, "prepend_scheme": scheme, "split": False}


class GemmaPreset(Preset):
    def normalizer(self, settings: Spec, charsmaps: list[Spec]) -> Spec:
        return {"type": "Replace", "pattern": {"String": " "}, "content": META}

    def pre_tokenizer(self, settings: Spec) -> Spec:
        return SPLIT_AFTER_SPACES


def roles(**tokens: str) -> dict[str, str]:
    return {f"{role}_token": token for role, token in tokens.items()}


BERT_ROLES = roles(pad="[PAD]", unk="[UNK]", cls="[CLS]", sep="[SEP]", mask="[MASK]")
ROBERTA_ROLES = roles(bos="<s>", pad="<pad>", eos="</s>", unk="<unk>", mask="<mask>", cls="<s>", sep="</s>")
BERT_TEMPLATES = "cls A sep", "cls A sep B:1 sep:1"
ROBERTA_TEMPLATES = "cls A sep", "cls A sep sep B sep"
BERT_SETTINGS = {"do_lower_case": True, "strip_accents": None, "tokenize_chinese_chars": True}

PRESETS = {
    "Bert": Preset("WordPiece", BERT_ROLES, BERT_TEMPLATES, BERT_SETTINGS),
    "MPNet": Preset("WordPiece", ROBERTA_ROLES | roles(unk="[UNK]"), ROBERTA_TEMPLATES, BERT_SETTINGS),
    "Roberta": Preset("BPE", ROBERTA_ROLES, ROBERTA_TEMPLATES, {"add_prefix_space": False}),
    "GPT2": Preset(
        "BPE",
        dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>"),
        ("A", "A B:1"),
        {"add_prefix_space": False},
        keeps_template=True,
    ),
    "Qwen2": Qwen2Preset(
        "BPE",
        dict.fromkeys(["eos_token", "unk_token", "pad_token"], "<|endoftext|>"),
        ("A", "A B:1"),
        {"add_prefix_space": False},
        keeps_template=True,
    ),
    "Llama": LlamaPreset(
        "BPE",
        roles(bos="<s>", eos="</s>", unk="<unk>"),
        ("A", "A B:1"),
        {"add_prefix_space": True, "legacy": False},
        keeps_template=True,
    ),
    "Gemma": GemmaPreset(
        "BPE",
        roles(bos="<bos>", eos="<eos>", unk="<unk>", pad="<pad>", mask="<mask>"),
        ("A", "A B:1"),
        {"add_prefix_space": False},
        keeps_template=True,
    ),
    "XLMRoberta": Preset(
        "Unigram", ROBERTA_ROLES, ("bos A eos", "bos A eos eos B eos"), {"add_prefix_space": True}, unk_id=3
    ),
    "Camembert": Preset(
        "Unigram",
        ROBERTA_ROLES,
        ("bos A eos", "bos A eos eos B eos"),
        {"add_prefix_space": True},
        extra=["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"],
    ),
    "Albert": Preset(
        "Unigram",
        BERT_ROLES | roles(bos="[CLS]", eos="[SEP]", unk="<unk>", pad="<pad>"),
        BERT_TEMPLATES,
        {"do_lower_case": True, "keep_accents": False, "add_prefix_space": True},
        unk_id=1,
        keeps_template=True,
    ),
    "T5": Preset(
        "Unigram",
        roles(eos="</s>", unk="<unk>", pad="<pad>"),
        ("A eos", "A eos B eos"),
        {"extra_ids": 100},
        unk_id=2,
    ),
    "XLNet": Preset(
        "Unigram",
        ROBERTA_ROLES | roles(sep="<sep>", cls="<cls>"),
        ("A sep cls:2", "A sep B:1 sep:1 cls:2"),
        {"do_lower_case": False, "unk_id": 0},
        extra=["<eop>", "<eod>"],
    ),
}
PRESETS |= dict.fromkeys(["DistilBert", "Electra", "MobileBert", "SqueezeBert", "ConvBert"], PRESETS["Bert"])

# These follow tokenizer.json to the letter.
GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend", "PreTrainedTokenizer")
BY_MODEL_TYPE = {name.lower(): f"{name}Tokenizer" for name in PRESETS} | {"ernie": "BertTokenizer"}
BY_MODEL_TYPE |= {
    "qwen3": "Qwen2Tokenizer",
    "gemma3_text": "GemmaTokenizer",
    "nomic_bert": "BertTokenizer",
    "gte": "XLMRobertaTokenizer",
    **dict.fromkeys(["llama", "modernbert", "granite"], GENERIC_CLASSES[0]),
}
OVERRULING_TYPES = "qwen2", "modernbert", "granite"  # beside these, transformers ignores tokenizer_class


def preset_of(tokenizer_class: str) -> Preset | None:
    name, found, rest = tokenizer_class.partition("Tokenizer")
    return PRESETS.get(name) if found and rest in ("", "Fast") else None
