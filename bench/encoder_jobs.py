"""Encoding and a SimCSE step, in tinyct and its peers, for the CPU and the GPU benchmarks.

Each job imports its own library only, so that its process's memory is its own. Tokenising is timed.
"""

import contextlib
import gzip
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from harness import peak_memory


def read_sentences(path: Path) -> list[str]:
    """The sentences of an STS file, shuffled, without the repeats that tinyct would encode only once."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        texts = [text for line in list(file)[1:] for text in line.rstrip("\n").split("\t")[:2]]
    texts = list({"".join(text.lower().split()): text for text in texts}.values())
    return [texts[n] for n in np.random.default_rng(0).permutation(len(texts))]


def load_tinyct(model: str, threads: int, device: str = "cpu", precision: str = "float32"):
    import tinyct

    warnings.simplefilter("ignore", tinyct.TinyctWarning)
    return tinyct.Encoder.load(model, threads=threads, device=device, precision=precision)


def load_torch(model: str, threads: int, device: str = "cpu"):
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    return SentenceTransformer(model, device=device)


def tinyct_encode(model: str, texts: list[str], threads: int, precision: str = "float32"):
    encoder = load_tinyct(model, threads, precision=precision)
    return lambda: encoder.encode(texts)


def torch_encode(model: str, texts: list[str], threads: int, batch_size: int):
    encoder = load_torch(model, threads)
    return lambda: encoder.encode(texts, batch_size=batch_size)


def numpy_encode(model: str, texts: list[str], threads: int):
    """As if the extra `fast` were not installed. BLAS then picks its own number of threads."""
    sys.modules.update(dict.fromkeys(["numba", "llvmlite", "threadpoolctl"]))
    return tinyct_encode(model, texts, threads)


def tinyct_singly(model: str, texts: list[str], threads: int, precision: str = "float32"):
    encoder = load_tinyct(model, threads, precision=precision)
    return lambda: [encoder.encode(text) for text in texts]


def tinyct_once(model: str, texts: list[str], count: int, threads: int) -> tuple[float, int]:
    """Seconds, and the process's peak bytes."""
    encoder = load_tinyct(model, threads)
    encoder.encode(texts[-500:])
    start = time.perf_counter()
    encoder.encode(texts[:count])
    return time.perf_counter() - start, peak_memory()


def quantize_for_openvino(model: str, texts: list[str], path: Path) -> None:
    """Write the model in static int8, with NNCF's settings for a Transformer, calibrated on the texts."""
    import nncf
    import openvino
    import tokenizers
    from huggingface_hub import hf_hub_download

    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    samples = nncf.Dataset([onnx_inputs(np.array([each.ids])) for each in tokenizer.encode_batch(texts)])
    original = openvino.Core().read_model(hf_hub_download(model, "onnx/model.onnx"))
    with contextlib.redirect_stdout(sys.stderr):
        quantized = nncf.quantize(original, samples, model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantized, path, compress_to_fp16=False)


def onnx_inputs(ids: np.ndarray) -> dict[str, np.ndarray]:
    return {"input_ids": ids, "attention_mask": np.int64(ids > 0), "token_type_ids": 0 * ids}


def onnx_session(model: str, threads: int, precision: str, openvino_int8: Path | None):
    """Inputs -> outputs, with every graph optimisation. OpenVINO runs bfloat16, and its own file."""
    from huggingface_hub import hf_hub_download

    name = "onnx/model_quantized.onnx" if precision == "int8" else "onnx/model.onnx"
    path = openvino_int8 or hf_hub_download(model, name)
    if precision == "bfloat16" or openvino_int8:
        import openvino

        settings: dict[str, object] = {"INFERENCE_NUM_THREADS": threads}
        if precision == "bfloat16":
            settings["INFERENCE_PRECISION_HINT"] = "bf16"
        return openvino.Core().compile_model(path, "CPU", settings)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return partial(onnxruntime.InferenceSession(path, options).run, None)


def onnx_encode(
    model: str,
    texts: list[str],
    threads: int,
    batch_size: int,
    precision: str = "float32",
    openvino_int8: Path | None = None,
):
    """In batches sorted by their number of tokens; or one text at a time."""
    import tokenizers
    from huggingface_hub import hf_hub_download

    session = onnx_session(model, threads, precision, openvino_int8)
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def embed(batch: list[list[int]]) -> np.ndarray:
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        for row, some in zip(ids, batch):
            row[: len(some)] = some
        states = session(onnx_inputs(ids))[0]
        sums = (np.float32(ids[:, None] > 0) @ states)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def run() -> np.ndarray:
        if batch_size == 1:
            return np.concatenate([embed([tokenizer.encode(text).ids]) for text in texts])
        ids = [each.ids for each in tokenizer.encode_batch(texts)]
        order = np.argsort([*map(len, ids)])
        batches = (order[start : start + batch_size] for start in range(0, len(ids), batch_size))
        return np.concatenate([embed([ids[n] for n in batch]) for batch in batches])[order.argsort()]

    return run


def tinyct_steps(
    model: str, batches: list[list[str]], length: int, threads: int, device: str, precision: str
):
    """One run is a step on each batch. Before any, the output is the first batch's loss without dropout."""
    from tinyct import backend, losses, no_grad
    from tinyct.data.examples import Example
    from tinyct.nn import normal
    from tinyct.objectives.base import Context
    from tinyct.objectives.sentence.simcse import SimCSE
    from tinyct.text.tokenizer.truncation import TruncatingTokenizer
    from tinyct.training.trainer import TrainConfig, Trainer

    encoder = load_tinyct(model, threads, device, precision)
    objective, size = SimCSE(head=False), len(batches[0])
    encoder.max_seq_length = length
    with no_grad():
        output = losses.info_nce(encoder(batches[0]), encoder(batches[1]), 0.05).item()
    examples = [Example((text,)) for batch in batches for text in batch]
    objective.setup(Context(encoder, TruncatingTokenizer(encoder.tokenizer, length), normal(0), examples))
    trainer = Trainer(objective, examples, TrainConfig(10**6, size, 3e-5))
    trainer.indices = lambda ahead=0: (
        np.arange(size) + size * (trainer.global_step % len(batches))
    )  # the peer's batches

    def run():
        with backend.threads(threads):
            for _ in batches:
                trainer.step()
        return output

    if device == "cuda":
        run.memory = backend.device_module(device).get_default_memory_pool().total_bytes
    return run


def torch_settings(ragged: bool) -> dict[str, int]:
    """The numbers of groups worth trying in `torch_steps`, by name."""
    if ragged:
        return {"padded": 1, "4 groups": 4, "8 groups": 8}
    return {"one length": 1}


def torch_steps(
    model: str,
    batches: list[list[str]],
    length: int,
    threads: int,
    precision: str,
    groups: int = 1,
    compiled: bool = False,
):
    """The same, with fused attention and fused AdamW.

    Both views of a batch are sorted by length and split into `groups`, each padded to its own longest.
    There is still one loss and one update for the whole batch. One group is ordinary padding.
    """
    import torch
    from torch.nn import functional

    encoder = load_torch(model, threads)
    optimizer = torch.optim.AdamW(encoder.parameters(), 3e-5, weight_decay=0, fused=True)

    def embed(texts: list[str], copies: int):
        tokens = encoder.tokenizer(
            texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
        )
        lengths, order = tokens["attention_mask"].sum(dim=1).repeat(copies).sort()
        tokens = {name: x.repeat(copies, 1)[order] for name, x in tokens.items()}
        vectors = []
        for rows in np.array_split(range(len(order)), groups):
            span = slice(rows[0], rows[-1] + 1)
            longest = int(lengths[span].max())
            group = {name: x[span, :longest] for name, x in tokens.items()}
            vectors.append(encoder(group)["sentence_embedding"])
        return torch.cat(vectors)[order.argsort()]

    def loss(texts: list[str], copies: int):
        """The first half of the vectors against the second."""
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            vectors = embed(texts, copies)
        a, b = functional.normalize(vectors.float()).chunk(2)
        return functional.cross_entropy(a @ b.T / 0.05, torch.arange(len(a)))

    encoder.eval()
    with torch.no_grad():
        output = loss(batches[0] + batches[1], copies=1).item()
    encoder.train()
    for layer in encoder[0].auto_model.encoder.layer if compiled else ():  # they share one compilation
        layer.compile(dynamic=True)

    def run():
        for batch in batches:
            value = loss(batch, copies=2)
            value.backward()
            torch.nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            value.item()
        return output

    return run


def forward_flops(model: str, texts: list[str], length: int | None = None) -> float:
    """The useful arithmetic of one pass: the products of the real tokens, with no padding."""
    encoder = load_tinyct(model, 1)
    c, length = encoder.transformer.config, length or encoder.max_seq_length
    lengths = np.array([len(encoder.tokenizer.encode(text, length)) for text in texts], float)
    return (
        c.layers
        * (lengths * (8 * c.width**2 + 4 * c.width * c.intermediate_size + 4 * c.width * lengths)).sum()
    )
