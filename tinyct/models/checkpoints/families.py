"""Checkpoint families. Each is a map of settings and of weight names onto the one Transformer and its heads.

A name is of a layer, whose .weight and .bias follow it, or of one tensor. {} is the number of a block.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tinyct.io.folder import ExtraFiles
from tinyct.models.checkpoints.weights import Conversion, Weights
from tinyct.nn.config import Config

# The kinds of model, in the words of a message.
TRANSFORMER = "a Transformer"
VECTORS = "word vectors"
BILM = "ELMo"
IMAGES = "an image encoder"  # of no family: see models/images/encoder.py
STATIC = "a static model"
TOKEN_KINDS = TRANSFORMER, VECTORS, BILM  # those that can have a head on their tokens' states
TEXT_KINDS = *TOKEN_KINDS, STATIC
IMAGES_TYPE = "tinyct-images"
IMAGE_TYPES = IMAGES_TYPE, "vit", "dinov2", "resnet"  # the values of model_type that models/images/ reads


class Head(NamedTuple):
    architecture: str  # what follows the family's name in the name of transformers' class
    names: dict[str, str]
    options: dict[str, Any] = {}


@dataclass(frozen=True)
class Family:
    model_type: str
    name: str  # transformers' classes begin with it
    prefix: str  # of the body's weights, in a checkpoint with a head
    settings: dict[str, str]  # a field of Config -> its key in config.json
    names: dict[str, str]  # tinyct's name of a weight -> its Hugging Face name
    heads: dict[str, Head]  # by their names in heads.py; the first that a model has names its class
    defaults: dict[str, Any] = field(default_factory=dict)  # where they are not those of Config
    required: dict[str, Any] = field(default_factory=dict)  # keys of config.json with one supported value
    pooler: str = ""  # a layer of the body that only heads use
    transform: str = ""  # or a layer outside the body that every head begins with
    summary: str = "cls"  # the pooling whose result stands for a sequence
    body: str = "Model"
    conversion: Conversion = Conversion()
    older_prefix: str = ""  # which the model's own code gave the body's weights
    kind: str = TRANSFORMER  # objectives say which kinds of model they can train


class SourceCheckpoint(NamedTuple):
    """What a checkpoint holds that the Transformer does not use. It is written back on saving."""

    family: Family
    config: dict[str, Any]
    pooler: Weights  # or the transform; transformers would fill a pooler that is gone at random
    files: ExtraFiles = {}
    skipped: tuple[str, ...] = ()  # the layers of heads that tinyct lacks; these alone are not written back


def within(prefix: str, hf_prefix: str, names: dict[str, str]) -> dict[str, str]:
    return {prefix + name: hf_prefix + hf_name for name, hf_name in names.items()}


def same_names(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def block(path: str, attention: str, qkvo: str, rest: str) -> dict[str, str]:
    """Map a block's names. `qkvo` names query, key, value, output; `rest`, a norm, up, down and a norm."""
    inner = dict(zip(("query", "key", "value", "output"), qkvo.split()))
    outer = dict(zip(("attention_norm", "mlp.up", "mlp.down", "mlp_norm"), rest.split()))
    return within("blocks.{}.", path, within("attention.", attention, inner) | outer)


def masked(dense: str, norm: str, output: str, bias: str = "", **options: Any) -> Head:
    names = {"dense": dense, "norm": norm, "table": f"{output}.weight", "bias": bias or f"{output}.bias"}
    return Head("ForMaskedLM", names, options)


def classifier(
    dense: str, output: str, architecture: str = "ForSequenceClassification", **options: Any
) -> Head:
    return Head(architecture, {"dense": dense, "output": output}, options)


SETTINGS = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "intermediate_size": "intermediate_size",
    "positions": "max_position_embeddings",
    "activation": "hidden_act",
    "eps": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
EMBEDDINGS = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
}
SPAN = Head("ForQuestionAnswering", {"weight": "qa_outputs.weight", "bias": "qa_outputs.bias"})
TAGGER = Head("ForTokenClassification", {"output": "classifier"})
TOKENS_ONLY = {"positions": 0, "type_vocab_size": 0, "embedding_norm": False}  # nothing is added to a token
NO_BIASES = {"attention_bias": False, "mlp_bias": False}
ALL_SITES = "attention_output", "mlp_output", "mlp_hidden", "final"  # of dropout
FEED_FORWARD = "intermediate.dense output.dense output.LayerNorm"

BERT = Family(
    "bert",
    "Bert",
    "bert.",
    SETTINGS | same_names("type_vocab_size") | {"causal": "is_decoder"} | same_names("classifier_dropout"),
    EMBEDDINGS
    | block(
        "encoder.layer.{}.",
        "attention.",
        "self.query self.key self.value output.dense",
        f"attention.output.LayerNorm {FEED_FORWARD}",
    ),
    heads={
        "classifier": classifier("pooler.dense", "classifier"),
        "tagger": TAGGER,
        "nsp": classifier("pooler.dense", "cls.seq_relationship", "ForPreTraining"),
        "mlm": masked(
            *(f"cls.predictions.{x}" for x in ("transform.dense", "transform.LayerNorm", "decoder", "bias"))
        ),
        "span": SPAN,
    },
    pooler="pooler.dense",
)

DISTILBERT = Family(
    "distilbert",
    "DistilBert",
    "distilbert.",
    {name: key for name, key in SETTINGS.items() if name != "eps"}
    | {"width": "dim", "layers": "n_layers", "heads": "n_heads", "intermediate_size": "hidden_dim"}
    | same_names("activation", "dropout", "attention_dropout")
    | {"classifier_dropout": "seq_classif_dropout"},
    EMBEDDINGS
    | block(
        "transformer.layer.{}.",
        "attention.",
        "q_lin k_lin v_lin out_lin",
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    ),
    heads={
        "classifier": classifier("pre_classifier", "classifier", activation="relu"),
        "tagger": TAGGER,
        "mlm": masked("vocab_transform", "vocab_layer_norm", "vocab_projector"),
        "span": SPAN,
    },
    defaults={"type_vocab_size": 0, "sites": ("mlp_output",), "layers": 6, "classifier_dropout": 0.2},
)

ROBERTA = replace(
    BERT,
    model_type="roberta",
    name="Roberta",
    prefix="roberta.",
    settings=BERT.settings | {"pad_id": "pad_token_id"},
    heads={
        "classifier": classifier("classifier.dense", "classifier.out_proj", drops_input=True),
        "tagger": TAGGER,
        "mlm": masked(
            "lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head.bias", activation="gelu"
        ),
        "span": SPAN,
    },
    defaults={"pad_id": 1},
)

XLM_ROBERTA = replace(ROBERTA, model_type="xlm-roberta", name="XLMRoberta")
CAMEMBERT = replace(ROBERTA, model_type="camembert", name="Camembert")

MPNET = replace(
    ROBERTA,
    model_type="mpnet",
    name="MPNet",
    prefix="mpnet.",
    settings=SETTINGS,
    names=EMBEDDINGS
    | {"buckets": "encoder.relative_attention_bias"}
    | block(
        "encoder.layer.{}.",
        "attention.",
        "attn.q attn.k attn.v attn.o",
        f"attention.LayerNorm {FEED_FORWARD}",
    ),
    defaults={"pad_id": 1, "type_vocab_size": 0, "buckets": 32},
    required={"relative_attention_num_buckets": 32},
)

ALBERT = Family(
    "albert",
    "Albert",
    "albert.",
    {
        **SETTINGS,
        "type_vocab_size": "type_vocab_size",
        "embedding_width": "embedding_size",
        "groups": "num_hidden_groups",
        "share": "tinyct_share",
        "classifier_dropout": "classifier_dropout_prob",
    },
    EMBEDDINGS
    | {"project": "encoder.embedding_hidden_mapping_in"}
    | block(
        "encoder.albert_layer_groups.{}.albert_layers.0.",
        "attention.",
        "query key value dense",
        "attention.LayerNorm ffn ffn_output full_layer_layer_norm",
    ),
    heads={
        "classifier": classifier("pooler", "classifier"),
        "tagger": TAGGER,
        "nsp": classifier("pooler", "sop_classifier.classifier", "ForPreTraining"),
        "mlm": masked(
            "predictions.dense", "predictions.LayerNorm", "predictions.decoder", "predictions.bias"
        ),
    },
    defaults={"embedding_width": 128, "groups": 1, "activation": "gelu_tanh", "sites": ("attention_output",)}
    | {"dropout": 0.0, "attention_dropout": 0.0, "classifier_dropout": 0.1},
    required={"inner_group_num": 1},
    pooler="pooler",
)

ELECTRA = Family(
    "electra",
    "Electra",
    "electra.",
    BERT.settings | {"embedding_width": "embedding_size"},
    BERT.names | {"project": "embeddings_project"},
    heads={
        "classifier": classifier(
            "classifier.dense", "classifier.out_proj", activation="gelu", drops_input=True
        ),
        "tagger": TAGGER,
        "discriminator": classifier(
            "discriminator_predictions.dense", "discriminator_predictions.dense_prediction", "ForPreTraining"
        ),
        "mlm": masked(
            "generator_predictions.dense",
            "generator_predictions.LayerNorm",
            "generator_lm_head",
            activation="gelu",
        ),
    },
)

XLNET = Family(
    "xlnet",
    "XLNet",
    "transformer.",
    {
        "vocab_size": "vocab_size",
        "width": "d_model",
        "layers": "n_layer",
        "heads": "n_head",
        "intermediate_size": "d_inner",
        "activation": "ff_activation",
        "eps": "layer_norm_eps",
        "dropout": "dropout",
        "attention_dropout": "dropout",
        "classifier_dropout": "summary_last_dropout",
    },
    {"tokens": "word_embedding", "query": "mask_emb"}
    | block("layer.{}.", "", "", "rel_attn.layer_norm ff.layer_1 ff.layer_2 ff.layer_norm")
    | within(
        "blocks.{}.attention.",
        "layer.{}.rel_attn.",
        {f"{name}.weight": name[0] for name in ("query", "key", "value", "output")}
        | {"relative.u": "r_w_bias", "relative.v": "r_r_bias", "relative.b": "r_s_bias"}
        | {"relative.distance.weight": "r", "relative.segment": "seg_embed"},
    ),
    heads={
        "classifier": classifier("sequence_summary.summary", "logits_proj"),
        "tagger": TAGGER,
        "lm": Head("LMHeadModel", {"table": "lm_loss.weight", "bias": "lm_loss.bias"}),
    },
    defaults=TOKENS_ONLY
    | {"relative": True, "attention_bias": False, "classifier_dropout": 0.1, "sites": ALL_SITES},
    required={"attn_type": "bi", "bi_data": False, "clamp_len": -1, "summary_type": "last"}
    | {"summary_activation": "tanh"},
    summary="lasttoken",
)


def t5_stack(name: str, last: int) -> dict[str, str]:
    """Map the names of T5's encoder or decoder. Its sublayers are numbered, and the MLP is the `last`."""
    path = f"{name}.block.{{}}.layer."
    feed = f"{last}.DenseReluDense"
    cross = within("cross.", "1.EncDecAttention.", {x: x[0] for x in ("query", "key", "value", "output")})
    return (
        {"buckets": f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias"}
        | {"final_norm": f"{name}.final_layer_norm"}
        | block(path, "0.SelfAttention.", "q k v o", f"0.layer_norm {feed}.wi {feed}.wo {last}.layer_norm")
        | within("blocks.{}.", path, cross | {"cross_norm": "1.layer_norm", "mlp.gate": f"{feed}.wi_0"})
    )


T5 = Family(
    "t5",
    "T5",
    "",
    {
        "vocab_size": "vocab_size",
        "width": "d_model",
        "head_size": "d_kv",
        "intermediate_size": "d_ff",
        "heads": "num_heads",
        "layers": "num_layers",
        "decoder_layers": "num_decoder_layers",
        "activation": "feed_forward_proj",
        "buckets": "relative_attention_num_buckets",
        "max_distance": "relative_attention_max_distance",
        "eps": "layer_norm_epsilon",
        "dropout": "dropout_rate",
        "attention_dropout": "dropout_rate",
        "scale_logits": "scale_decoder_outputs",
    },
    {"tokens": "shared"} | t5_stack("encoder", 1),
    heads={
        "decoder": Head(
            "ForConditionalGeneration",
            {"table": "lm_head.weight"} | within("stack.", "", t5_stack("decoder", 2)),
            {"bias": False},
        )
    },
    defaults={
        **TOKENS_ONLY,
        **NO_BIASES,
        "buckets": 32,
        "head_size": 64,
        "activation": "relu",
        "eps": 1e-6,
        "pre_norm": True,
        "rms": True,
        "scale_scores": False,
        "sites": ALL_SITES,
    },
    summary="lasttoken",
    body="EncoderModel",
)

GPT2 = Family(
    "gpt2",
    "GPT2",
    "transformer.",
    {"vocab_size": "vocab_size", "width": "n_embd", "layers": "n_layer", "heads": "n_head"}
    | {"intermediate_size": "n_inner", "positions": "n_positions", "activation": "activation_function"}
    | {"eps": "layer_norm_epsilon", "dropout": "resid_pdrop", "attention_dropout": "attn_pdrop"},
    {"tokens": "wte", "positions": "wpe", "final_norm": "ln_f"}
    | block("h.{}.", "attn.", "q k v c_proj", "ln_1 mlp.c_fc mlp.c_proj ln_2"),
    heads={"lm": Head("LMHeadModel", {"table": "lm_head.weight"}, {"bias": False})},
    defaults={
        "positions": 1024,
        "type_vocab_size": 0,
        "intermediate_size": 0,
        "activation": "gelu_tanh",
        "eps": 1e-5,
        "causal": True,
        "pre_norm": True,
        "embedding_norm": False,
    },
    required={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
    summary="lasttoken",
    conversion=Conversion(
        joined={"attn.c_attn": ["attn.q", "attn.k", "attn.v"]},
        transposed=r"h\.\d+\.(attn|mlp)\.\w+\.weight",
        buffers=r"h\.\d+\.attn\.(masked_)?bias",  # the causal mask
    ),
)

# Today's block: pre-norm, RoPE, a gated MLP and no biases. See also rotary_config.py.
MODERN_SETTINGS = {
    name: SETTINGS[name]
    for name in ("vocab_size", "width", "layers", "heads", "intermediate_size", "positions")
} | same_names("attention_dropout", "classifier_dropout")
MODERN_DEFAULTS = {"pre_norm": True, "rope_base": 10_000.0, "gated": True, "type_vocab_size": 0}
MODERN_DEFAULTS |= NO_BIASES | {"dropout": 0.0, "attention_dropout": 0.0}
TRANSFORM = {"dense": "head.dense", "norm": "head.norm"}

MODERNBERT = Family(
    "modernbert",
    "ModernBert",
    "model.",
    MODERN_SETTINGS
    | same_names("attention_bias", "mlp_bias", "norm_bias")
    | {"activation": "hidden_activation", "eps": "norm_eps", "dropout": "mlp_dropout"}
    | {"head_activation": "classifier_activation", "head_bias": "classifier_bias"},
    {"tokens": "embeddings.tok_embeddings", "norm": "embeddings.norm", "final_norm": "final_norm"}
    | block("layers.{}.", "attn.", "Wqkv[q] Wqkv[k] Wqkv[v] Wo", "attn_norm mlp.Wi[up] mlp.Wo mlp_norm")
    | {"blocks.{}.mlp.gate": "layers.{}.mlp.Wi[gate]"},
    heads={
        "classifier": Head(
            "ForSequenceClassification",
            TRANSFORM | {"output": "classifier"},
            {"activation": "", "norm": True},
        ),
        "tagger": Head("ForTokenClassification", TRANSFORM | {"output": "classifier"}, {"transform": True}),
        "mlm": masked("head.dense", "head.norm", "decoder"),
    },
    defaults=MODERN_DEFAULTS
    | {"positions": 8192, "layers": 22, "intermediate_size": 1152, "eps": 1e-5, "rope_base": 160_000.0}
    | {"first_norm": False, "norm_bias": False, "sites": ("attention_output", "mlp_hidden")}
    | {"head_activation": "gelu", "head_bias": False, "classifier_dropout": 0.0},
    required={"decoder_bias": True},
    transform="head",
    conversion=Conversion({"Wqkv": ["Wqkv[q]", "Wqkv[k]", "Wqkv[v]"], "Wi": ["Wi[gate]", "Wi[up]"]}),
)

DECODER_SETTINGS = MODERN_SETTINGS | {"head_size": "head_dim", "kv_heads": "num_key_value_heads"}
DECODER_SETTINGS |= {"activation": "hidden_act", "eps": "rms_norm_eps"}

LLAMA = Family(
    "llama",
    "Llama",
    "model.",
    DECODER_SETTINGS | same_names("attention_bias", "mlp_bias"),
    {"tokens": "embed_tokens", "final_norm": "norm", "blocks.{}.mlp.gate": "layers.{}.mlp.gate_proj"}
    | block(
        "layers.{}.",
        "self_attn.",
        "q_proj k_proj v_proj o_proj",
        "input_layernorm mlp.up_proj mlp.down_proj post_attention_layernorm",
    ),
    heads={
        "classifier": Head("ForSequenceClassification", {"output": "score"}, {"bare": True}),
        "lm": Head("ForCausalLM", {"table": "lm_head.weight"}, {"bias": False}),
        "tagger": Head("ForTokenClassification", {"output": "score"}),
    },
    defaults=MODERN_DEFAULTS
    | {"positions": 2048, "activation": "silu", "eps": 1e-6, "classifier_dropout": 0.1}
    | {"causal": True, "rms": True, "embedding_norm": False, "tied": False},
    summary="lasttoken",
    conversion=Conversion(buffers=r".*rotary_emb\.inv_freq"),
)

QWEN2 = replace(
    LLAMA,
    model_type="qwen2",
    name="Qwen2",
    settings=DECODER_SETTINGS,
    defaults=LLAMA.defaults | {"positions": 32768, "attention_bias": True, "output_bias": False},
)

QWEN3 = replace(
    LLAMA,
    model_type="qwen3",
    name="Qwen3",
    settings=DECODER_SETTINGS | {"attention_bias": "attention_bias"},
    names=LLAMA.names
    | within("blocks.{}.attention.", "layers.{}.self_attn.", {"query_norm": "q_norm", "key_norm": "k_norm"}),
    defaults=LLAMA.defaults | {"positions": 32768, "head_size": 128, "qk_norm": True},
)

GEMMA3 = replace(
    QWEN3,
    model_type="gemma3_text",
    name="Gemma3",
    body="TextModel",
    settings=QWEN3.settings | {"activation": "hidden_activation", "scaling_size": "query_pre_attn_scalar"},
    names=QWEN3.names
    | within(
        "blocks.{}.",
        "layers.{}.",
        {"attention_output_norm": "post_attention_layernorm", "mlp_norm": "pre_feedforward_layernorm"}
        | {"mlp_output_norm": "post_feedforward_layernorm"},
    ),
    heads={
        "classifier": QWEN3.heads["classifier"]._replace(architecture="TextForSequenceClassification"),
        "lm": QWEN3.heads["lm"],
    },
    defaults=QWEN3.defaults
    | {"positions": 131072, "head_size": 256, "scaling_size": 256, "activation": "gelu_tanh", "tied": True}
    | {
        "rope_base": 1e6,
        "local_rope_base": 1e4,
        "sandwich_norm": True,
        "rms_offset": 1.0,
        "scale_tokens": True,
    },
    required={"attn_logit_softcapping": None, "final_logit_softcapping": None},
)

# BERT's block with RoPE and a gated MLP. See also remote_code.py.
NOMIC_BERT = Family(
    "nomic_bert",
    "NomicBert",
    "nomic_bert.",
    SETTINGS | same_names("type_vocab_size", "classifier_dropout") | {"head_size": "head_dim"},
    EMBEDDINGS
    | {"norm": "emb_ln", "blocks.{}.mlp.gate": "encoder.layers.{}.mlp.fc12"}
    | block(
        "encoder.layers.{}.", "attn.", "Wqkv[q] Wqkv[k] Wqkv[v] out_proj", "norm1 mlp.fc11 mlp.fc2 norm2"
    ),
    heads={
        "classifier": BERT.heads["classifier"],
        "tagger": TAGGER,
        "mlm": masked(
            *(f"cls.predictions.{x}" for x in ("transform.dense", "transform.layer_norm", "decoder", "bias"))
        ),
    },
    defaults=MODERN_DEFAULTS
    | {"pre_norm": False, "type_vocab_size": 2, "positions": 2048, "rope_base": 1000.0, "activation": "silu"},
    pooler="pooler.dense",
    conversion=Conversion({"Wqkv": ["Wqkv[q]", "Wqkv[k]", "Wqkv[v]"]}, buffers=r".*inv_freq"),
    older_prefix="bert.",
)

GTE = Family(
    "gte",
    "Gte",
    "gte.",
    SETTINGS | same_names("type_vocab_size", "classifier_dropout"),
    EMBEDDINGS
    | {"blocks.{}.mlp.gate": "encoder.layer.{}.mlp.[gate]"}
    | block("encoder.layer.{}.", "attention.", "[q] [k] [v] o_proj", "attn_ln mlp.[up] mlp.down_proj mlp_ln"),
    heads={
        "classifier": BERT.heads["classifier"],
        "tagger": TAGGER,
        "mlm": masked("lm_head.dense", "lm_head.norm", "lm_head.decoder", activation="gelu"),
    },
    defaults={
        "gated": True,
        "up_bias": False,
        "type_vocab_size": 1,
        "positions": 8192,
        "rope_base": 160_000.0,
    }
    | {"attention_dropout": 0.0, "sites": ("attention_output", "mlp_output", "mlp_hidden")},
    pooler="pooler.dense",
    conversion=Conversion(
        {"qkv_proj": ["[q]", "[k]", "[v]"], "up_gate_proj": ["[up]", "[gate]"]}, buffers=r".*rotary_emb\..*"
    ),
    older_prefix="new.",
)

# The last two are tinyct's own, and their weights keep its names. A table of word vectors is a Transformer
# with no layers, so a text's vector is the mean of its words'.
WORDS = Family(
    "tinyct-words",
    "Words",
    "",
    same_names("vocab_size", "width"),
    {},
    heads={},
    defaults=TOKENS_ONLY | {"layers": 0, "heads": 1, "intermediate_size": 0, "dropout": 0.0},
    summary="mean",
    kind=VECTORS,
)

ELMO = replace(
    WORDS,
    model_type="tinyct-elmo",
    name="Elmo",
    settings=same_names("vocab_size", "width", "layers", "intermediate_size", "char_dim", "dropout"),
    defaults={"layers": 2, "heads": 1, "positions": 0, "type_vocab_size": 0},
    summary="max",
    kind=BILM,
)

FAMILIES = {
    family.model_type: family
    for family in (
        BERT,
        DISTILBERT,
        ROBERTA,
        XLM_ROBERTA,
        CAMEMBERT,
        MPNET,
        ALBERT,
        ELECTRA,
        XLNET,
        T5,
        GPT2,
        MODERNBERT,
        LLAMA,
        QWEN2,
        QWEN3,
        GEMMA3,
        NOMIC_BERT,
        GTE,
        WORDS,
        ELMO,
    )
}


def as_saved(family: Family, config: dict[str, Any]) -> Family:
    """Earlier releases gave Llama and Qwen a classifier of tinyct's own. A model that has one keeps it."""
    is_own = "tinyct_texts" in config and "SequenceClass" not in str(config.get("architectures"))
    if not is_own or family.model_type not in ("llama", "qwen2", "qwen3"):
        return family
    return replace(family, heads={kind: head for kind, head in family.heads.items() if kind != "classifier"})


# Models trained from scratch: (layers, width), with heads of 64 and an MLP four times as wide.
SIZES = {"tiny": (2, 128), "small": (4, 256), "base": (12, 768), "large": (24, 1024)}


def config_for_size(family: Family, size: str, vocab_size: int, longest: int, **settings: Any) -> Config:
    layers, width = SIZES[size]
    shape: dict[str, Any] = {
        "width": width,
        "layers": layers,
        "heads": width // 64,
        "intermediate_size": 4 * width,
    }
    if not family.names:  # word vectors and ELMo have one depth, whatever the size
        shape |= family.defaults
    config = Config(vocab_size, **family.defaults | shape | settings)
    if config.positions:
        config.positions = longest + config.pad_id + 1
    return config
