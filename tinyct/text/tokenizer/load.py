"""Read a tokenizer from a model folder, settling what its files disagree on as transformers 5 does."""

from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.folder import ExtraFiles, Folder, read_extra_files
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import presets
from tinyct.text.tokenizer.added import AddedToken
from tinyct.text.tokenizer.bpe import BPE, DECODERS, CharacterBPE
from tinyct.text.tokenizer.characters import WHITESPACE
from tinyct.text.tokenizer.config import FORMAT, NEWEST_FORMAT, SEGMENTS, TokenizerConfig
from tinyct.text.tokenizer.model import Model
from tinyct.text.tokenizer.normalize import NORMALIZERS, Normalizer, flatten
from tinyct.text.tokenizer.pre_tokenizer import SPLITTERS, PreTokenizer
from tinyct.text.tokenizer.specials import assign_ids, read_added
from tinyct.text.tokenizer.template import Template
from tinyct.text.tokenizer.wordpiece import WordPiece

SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model", "sentencepiece.model", "tokenizer.model")
PASSED_ON = ("padding_side", "model_input_names", "chat_template")  # settings that are saved as they came


def read_config(folder: Folder) -> TokenizerConfig:
    config = folder.config("tokenizer_config.json", {})
    steps = folder.config("tokenizer.json", {})
    config.check_format(NEWEST_FORMAT)
    has_steps = folder.find("tokenizer.json") is not None
    spec = steps.section("model") if has_steps else read_legacy_files(folder, config)
    name = class_name(folder, config, spec, has_steps)
    if has_steps:
        name = corrected_class(name, folder, config, steps)
    preset = presets.preset_of(name)
    settings = read_settings(config, preset)
    defaults = {}
    if preset:
        sentinels = [f"<extra_id_{n}>" for n in range(settings.get("extra_ids", 0))]
        defaults = {**preset.roles, "additional_special_tokens": preset.extra + sentinels}
    roles, added = read_added(folder, config, steps, defaults)
    model = read_model(spec, name, roles, settings)
    added = assign_ids(added, model.vocab, folder.name)

    parts = {key: steps.section(key, {}) for key in ("normalizer", "pre_tokenizer", "post_processor")}
    if preset:
        try:
            parts = preset_steps(parts, preset, settings, roles, added)
        except KeyError as role:
            raise config.error(f"{role} is missing") from None
    pre_tokenizer = PreTokenizer(parts["pre_tokenizer"])
    template = Template(parts["post_processor"])
    if config.get("add_eos_token", bool, False) and (
        end := [t for t in added if t.content == roles.get("eos_token")]
    ):
        template = template.ending_with(end[0].id, {token.id: token.content for token in added})
    check_fit(model, pre_tokenizer, steps)
    if isinstance(model, CharacterBPE):
        model.use_decoder(strips=settings["add_prefix_space"] if preset else read_strips(steps))
    else:
        steps.section("decoder", {}).choice("type", model.decoder["type"], None)
    if stray := template.ids - {*model.vocab.values(), *(token.id for token in added)}:
        raise steps.error(f"post_processor adds the id {min(stray)}, which is not in the vocabulary")
    refuse_unsupported(config, added)
    side = steps.section("truncation", {}).get("direction", str, "right").lower()
    side = config.choice("truncation_side", "left", "right", default=side)
    normalizer = Normalizer(parts["normalizer"])
    return TokenizerConfig(
        normalizer, pre_tokenizer, model, template, added, roles, name, settings,
        truncation_side=side, model_max_length=read_limit(config), chat_templates=read_chat_templates(folder),
        has_segments=has_segments(config, name),
    )  # fmt: skip


def has_segments(config: JsonConfig, tokenizer_class: str) -> bool:
    """Say whether the model is given segments. Whatever was saved in format 1 was trained with them."""
    if config.values.get("tinyct_format") == FORMAT:
        return True
    default = [] if tokenizer_class.startswith("DistilBert") else [SEGMENTS]
    return SEGMENTS in config.get("model_input_names", list, default)


def check_fit(model: Model, pre_tokenizer: PreTokenizer, steps: JsonConfig) -> None:
    if pre_tokenizer.byte_level != (type(model) is BPE):
        raise steps.error(
            "BPE without byte_fallback and the ByteLevel pre_tokenizer are supported only together"
        )
    if not pre_tokenizer.steps and not isinstance(model, CharacterBPE):
        raise steps.error(
            "pre_tokenizer: a tokenizer that doesn't split its text into words is not supported"
        )


def read_strips(steps: JsonConfig) -> bool:
    """Return whether the decoder of a BPE with byte_fallback drops a text's first space."""
    decoders = [step.values for step in flatten(steps.section("decoder", {}), "decoders")]
    if decoders not in ([], DECODERS, DECODERS[:-1]):
        raise steps.error(
            "with byte_fallback, the decoder should be Replace, ByteFallback, Fuse and maybe Strip"
        )
    return decoders != DECODERS[:-1]


def read_chat_templates(folder: Folder) -> ExtraFiles:
    """Read the chat templates that are files. Older folders have theirs in tokenizer_config.json."""
    others = "additional_chat_templates"
    names = [f"{others}/{name}" for name in folder.names_in(others) if name.endswith(".jinja")]
    return read_extra_files(folder, ["chat_template.jinja", "chat_template.json", *names])


def read_legacy_files(folder: Folder, config: JsonConfig) -> JsonConfig:
    """Return the model that vocab.txt, or vocab.json and merges.txt, describe."""
    if folder.has("vocab.txt"):
        lines = enumerate(read_lines(folder, "vocab.txt"))
        vocab = {line.rstrip(WHITESPACE): index for index, line in lines}
        return JsonConfig({"type": "WordPiece", "vocab": vocab}, f"{folder.name}/vocab.txt")
    if folder.has("vocab.json"):
        for key in ("add_bos_token", "add_eos_token"):
            config.choice(key, False, None)
        merges = [line.removesuffix("\r") for line in read_lines(folder, "merges.txt")]
        merges = [line for line in merges if line and not line.startswith("#version")]
        values = {"type": "BPE", "vocab": folder.json("vocab.json"), "merges": merges}
        return JsonConfig(values, f"{folder.name}/vocab.json and merges.txt")
    if found := next(filter(folder.has, SENTENCEPIECE_FILES), None):
        raise TinyctError(
            f"{folder.name} has {found} but no tokenizer.json. To convert it, pip install transformers "
            f"sentencepiece protobuf, and run AutoTokenizer.from_pretrained({folder.name!r})"
            ".save_pretrained(FOLDER) with the model's folder as FOLDER"
        )
    raise TinyctError(f"{folder.name} has no tokenizer: no tokenizer.json, vocab.txt or vocab.json")


def read_lines(folder: Folder, name: str) -> list[str]:
    path = folder.find(name)
    if path is None:
        raise TinyctError(f"{folder.name} has no {name}")
    try:
        return path.read_bytes().decode("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise TinyctError(f"{folder.name}/{name} can't be read: {error}") from error


def class_name(folder: Folder, config: JsonConfig, spec: JsonConfig, has_steps: bool) -> str:
    """Return the class that transformers would choose, or the likely one if the files name none."""
    name: str | None = config.get("tokenizer_class", str, None)
    if name is None:
        model = folder.config("config.json", {})
        family = model.get("model_type", str, None)
        if family is None and not has_steps:
            vocab = spec.get("vocab", dict)
            if spec.values["type"] == "WordPiece":
                family = "bert"
            elif "</s>" in vocab:
                family = "roberta"
            else:
                family = "gpt2"
        default = (
            presets.GENERIC_CLASSES[0]
            if family is None
            else presets.BY_MODEL_TYPE.get(family.replace("-", ""))
        )
        name = model.get("tokenizer_class", str, default)
        if name is None:
            raise model.error(f"the tokenizer of model_type {family!r} is not supported")
    if not presets.preset_of(name) and name not in presets.GENERIC_CLASSES:
        raise TinyctError(f"{folder.name}: tokenizer_class {name!r} is not supported")
    if name in presets.GENERIC_CLASSES and not has_steps:
        raise TinyctError(f"{folder.name}: tokenizer_class {name!r} needs a tokenizer.json")
    return name


def corrected_class(name: str, folder: Folder, config: JsonConfig, steps: JsonConfig) -> str:
    """Return the class that transformers uses, since many folders name the wrong one."""
    family = folder.config("config.json", {}).values.get("model_type")
    if family in presets.OVERRULING_TYPES and "tinyct_format" not in config.values:
        return presets.BY_MODEL_TYPE[family]
    splitters = [
        step.values.get("type") for step in flatten(steps.section("pre_tokenizer", {}), "pretokenizers")
    ]
    if isinstance(presets.preset_of(name), presets.LlamaPreset) and "ByteLevel" in splitters:
        return presets.GENERIC_CLASSES[0]
    return name


def read_settings(config: JsonConfig, preset: presets.Preset | None) -> presets.Spec:
    settings = {key: config.values[key] for key in PASSED_ON if key in config.values}
    if preset is not None:
        for key, default in preset.settings.items():
            kind = int if type(default) is int else bool
            settings[key] = config.get(key, kind, default)
    if not 0 <= settings.get("extra_ids", 0) <= 10_000:
        raise config.error("extra_ids should be from 0 to 10000")
    return settings


def read_model(spec: JsonConfig, name: str, roles: dict[str, str], settings: presets.Spec) -> Model:
    # Early files name no type, and are recognised by their keys.
    if "merges" in spec.values:
        guess = "BPE"
    elif "unk_id" in spec.values:
        guess = "Unigram"
    else:
        guess = "WordPiece"
    kind = spec.choice("type", "WordPiece", "BPE", "Unigram", default=guess)
    if preset := presets.preset_of(name):
        if kind != preset.model:
            raise spec.error(f"{name} takes a {preset.model} model, not {kind}")
        values = {key: spec.values[key] for key in ("vocab", "merges") if key in spec.values}
        if kind == "WordPiece":
            values["unk_token"] = roles.get("unk_token")
        elif kind == "Unigram":
            values["unk_id"] = settings.get("unk_id", preset.unk_id)
            if values["unk_id"] is None:
                values["unk_id"] = index_of(roles.get("unk_token"), spec.get("vocab", list))
        elif isinstance(preset, presets.LlamaPreset | presets.GemmaPreset):
            values |= {"byte_fallback": True, "fuse_unk": True}
        spec = JsonConfig(values, spec.where)
    if kind == "Unigram":
        from tinyct.text.tokenizer.unigram import Unigram

        model: Model = Unigram(spec)
    elif kind == "BPE":
        model = CharacterBPE(spec) if spec.get("byte_fallback", bool, False) else BPE(spec)
    else:
        model = WordPiece(spec)
    if model.unk_token is not None and model.unk_token not in model.vocab:
        raise spec.error(f"the unknown token {model.unk_token!r} is not in the vocabulary")
    return model


def index_of(token: str | None, vocab: list[Any]) -> int:
    """Return the token's index in a Unigram vocabulary of [piece, score], or 0 if it is not there."""
    return next((n for n, entry in enumerate(vocab) if isinstance(entry, list) and entry[:1] == [token]), 0)


def preset_steps(
    parts: dict[str, JsonConfig],
    preset: presets.Preset,
    settings: presets.Spec,
    roles: dict[str, str],
    added: list[AddedToken],
) -> dict[str, JsonConfig]:
    """Return the steps that a class builds instead of the file's. An unknown step is still an error."""
    normalizers = list(flatten(parts["normalizer"], "normalizers"))
    charsmaps = [step.values for step in normalizers if step.choice("type", *NORMALIZERS) == "Precompiled"]
    for step in flatten(parts["pre_tokenizer"], "pretokenizers"):
        step.choice("type", *SPLITTERS)
    in_file = Template(parts["post_processor"]).spec
    ids = {token.content: token.id for token in added}
    built = {
        "normalizer": preset.normalizer(settings, charsmaps),
        "pre_tokenizer": preset.pre_tokenizer(settings),
        "post_processor": in_file if in_file and preset.keeps_template else preset.template(roles, ids),
    }
    return {key: JsonConfig(spec, parts[key].where) for key, spec in built.items()}


def refuse_unsupported(config: JsonConfig, added: list[AddedToken]) -> None:
    config.choice("do_basic_tokenize", True, None)
    config.choice("split_special_tokens", False, None)
    config.choice("auto_map", None)  # asks for the checkpoint's own code
    whole = [token.content for token in added]
    if any(word not in whole for word in config.get("never_split", list, [])):
        raise config.error("never_split is not supported; make its words added tokens")


def read_limit(config: JsonConfig) -> int | None:
    limit = config.values.get("model_max_length", config.values.get("max_len"))
    if limit is not None and not (type(limit) in (int, float) and limit >= 1):
        raise config.error(f"model_max_length should be a positive number, not {limit!r:.40}")
    return int(limit) if limit and limit < 1e9 else None  # transformers writes 1e30 for "no limit"
