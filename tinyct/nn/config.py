"""Every way in which one Transformer differs from another. The defaults are BERT-base."""

from dataclasses import dataclass


@dataclass
class Config:
    vocab_size: int
    width: int = 768
    layers: int = 12
    heads: int = 12
    intermediate_size: int = 3072  # the width inside the MLP
    head_size: int = 0  # if it is not width / heads
    kv_heads: int = 0  # if fewer heads of keys and values each serve a group of query heads (GQA)
    embedding_width: int = 0  # if tokens are embedded at one width and projected to the other (ALBERT)
    type_vocab_size: int = 2  # kinds of segment embedding; 0 for none
    char_dim: int = 0  # the width of a character's vector, where words are read by their spelling (ELMo)

    # Positions: a learned vector for each, something added to the attention scores, or a rotation.
    positions: int = 512  # how many there are, each with a learned vector unless they are rotary; 0 for none
    pad_id: int = -1  # RoBERTa keeps that row for its padding token, and counts from the next
    buckets: int = 0  # a learned score for each range of distances (T5, MPNet)
    max_distance: int = 128  # all beyond it share a bucket
    relative: bool = False  # scores from the query and a sinusoid of the distance (XLNet)
    rope_base: float = 0.0  # RoPE rotates queries and keys, at frequencies from 1 down to 1 / this
    rope_slowdown: float = 1.0  # divides the frequencies, to reach beyond the first training's length
    rope_ramp: tuple[float, ...] = ()  # or only the low frequencies (Llama 3): see rotary.py

    # Layers with a sliding window.
    local_layers: tuple[int, ...] = ()  # counted from 0
    window: int = 0  # how many positions a token sees there, to either side
    local_rope_base: float = 0.0  # if it is not `rope_base`; its frequencies are never slowed

    # A block.
    activation: str = "gelu"
    gated: bool = False  # the MLP multiplies its activation by a second linear layer (GLU)
    pre_norm: bool = False  # norm before each sublayer and at the very end, not after each
    sandwich_norm: bool = False  # with pre_norm, each sublayer's output is normalised too (Gemma)
    layer_scale: bool = False  # each sublayer's output is multiplied by a learned vector (DINOv2)
    rms: bool = False  # RMSNorm in place of LayerNorm
    rms_offset: float = 0.0  # is added to each RMSNorm's weight (Gemma stores a scale of 1 as 0)
    eps: float = 1e-12
    norm_bias: bool = True
    qk_norm: bool = False  # each head's query and key are normalised (Qwen3)
    attention_bias: bool = True
    output_bias: bool = True  # if not, attention's output layer has none even so (Qwen2)
    mlp_bias: bool = True
    up_bias: bool = True  # if not, only the MLP's last layer has one even so (GTE)
    scale_scores: bool = True  # by 1 / sqrt(head size)
    scaling_size: int = 0  # if that takes another number for the head size (Gemma)
    causal: bool = False  # the causal mask: a token sees no later one
    cross: bool = False  # a decoder's block also attends to an encoder's output (cross-attention)

    # The stack.
    scale_tokens: bool = False  # the token embeddings are multiplied by sqrt(width) (Gemma)
    embedding_norm: bool = True
    first_norm: bool = True  # if not, the embeddings' norm serves as the first block's (ModernBERT)
    groups: int = 0  # if fewer blocks than layers take turns, each for a run of layers (ALBERT)
    share: str = ""  # or the blocks differ, but have one "attention" or one "feed-forward" sublayer
    decoder_layers: int = 0  # if not as many as the encoder's
    tied: bool = True  # a head that predicts tokens scores them with their embeddings
    scale_logits: bool = False  # by 1 / sqrt(width)
    head_activation: str = ""  # of a head's dense layer, where config.json sets it (ModernBERT)
    head_bias: bool = True  # of that layer

    dropout: float = 0.1  # on the embeddings, and at `sites`
    sites: tuple[str, ...] = ("attention_output", "mlp_output")  # see dropouts.py
    attention_dropout: float = 0.1  # on the attention weights
    classifier_dropout: float | None = None  # in the head that labels a sequence; None for `dropout`

    @property
    def token_width(self) -> int:
        return self.embedding_width or self.width

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def longest(self) -> int:
        """Return the most tokens that a sequence may have."""
        return self.positions - self.pad_id - 1 if self.positions else 1 << 24
