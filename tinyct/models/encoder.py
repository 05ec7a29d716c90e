"""An encoder turns each input into one vector. This is what those of text and of images share."""

import contextlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.layers import normalize
from tinyct.backend import Array
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.folder import Folder, write_folder
from tinyct.io.storage import migrations
from tinyct.io.storage.atomic import read_consistent
from tinyct.models.checkpoints.families import IMAGE_TYPES
from tinyct.nn.module import Module, stored_values, walk
from tinyct.nn.precision import set_precision

E = TypeVar("E", bound="Encoder")
# The subclasses. Each is imported when a folder needs it.
TEXT_ENCODER = "tinyct.models.text_encoder:TextEncoder"
STATIC_ENCODER = "tinyct.models.static.encoder:StaticEncoder"
IMAGE_ENCODER = "tinyct.models.images.encoder:ImageEncoder"


class Encoder(Module):
    """Get one from `Encoder.load` or `tinyct.train`. Threads may share it."""

    heads: dict[str, Any]  # for other uses than a vector, such as a classifier
    threads: int | None
    precision: str
    similarity_fn_name: str = "cosine"
    base_digest: str | None = None  # of the weights from which its last run started, for resuming that run

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        name = arguments[0] if arguments else "name or folder"
        raise TinyctError(f"an Encoder is opened by loading it: use Encoder.load({name!r:.100})")

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        device: str = "cpu",
        threads: int | None = None,
        precision: str | None = None,
        revision: str | None = None,
        local_files_only: bool = False,
        progress: bool = False,
        cache_folder: str | os.PathLike[str] | None = None,
        token: str | bool | None = None,
        truncate_dim: int | None = None,
    ) -> Any:
        """Open a checkpoint with its heads, as a TextEncoder or an ImageEncoder.

        By default `precision` is float32; or int8, for a folder saved in int8, if the int8 kernels run here.
        """
        backend.device_module(device)  # fail before a download, not after
        backend.working_dtype(precision or "float32", device)
        if threads is not None:
            threads = check_count("threads", threads, 1)
        if truncate_dim is not None:
            check_count("truncate_dim", truncate_dim, 1)
        hub: dict[str, Any] = {"local_files_only": local_files_only, "progress": progress}
        hub |= {"cache_folder": cache_folder, "token": token}
        folder = Folder.open(name_or_folder, revision=revision, **hub)
        if folder.has("adapter_config.json"):
            from tinyct.models.checkpoints.adapter import over_base

            folder = over_base(folder, **hub)
        model = read_consistent(
            folder.name, lambda: cls.from_folder(folder, threads=threads, precision=precision or "float32")
        )
        is_int8 = any(stored_values(x) is not x for x in model.state_dict().values())
        if precision is None and is_int8 and backend.has_int8_kernels(device):
            model.precision = "int8"
        if truncate_dim is not None:
            model = model.truncated(truncate_dim)
        return model.to(device)

    def to(self: E, device: str) -> E:
        """Move every tensor to 'cpu' or 'cuda', in place, and get ready to compute there in `precision`."""
        super().to(device)
        self.precision = backend.usable_precision(self.precision, device)
        set_precision(self, self.precision if device == "cpu" else "float32")  # on a GPU, see `dtype`
        return self

    @classmethod
    def from_folder(cls, folder: Folder, **computing: Any) -> "Encoder":
        subclass = pkgutil.resolve_name(_subclass_for(folder))
        if issubclass(cls, subclass):
            subclass = cls
        elif cls is not Encoder:
            warn(f"{cls.__name__} is no subclass of {subclass.__name__}, which this model is opened as")
        return subclass.read(folder, **computing)

    @contextlib.contextmanager
    def inference(self) -> Iterator[None]:
        """Within this block, the model runs on its own number of threads, and no gradient is recorded."""
        with backend.threads(self.threads), no_grad():
            yield

    def save(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        """Write a folder, atomically. transformers and sentence-transformers open that of a Transformer."""
        if dtype not in ("float32", "float16", "int8"):
            raise TinyctError(f"dtype is 'float32', 'float16' or 'int8', not {dtype!r}")
        with write_folder(path) as staging:
            self.write(staging, dtype)

    def save_pretrained(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        self.save(path, dtype=dtype)

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        super().load_state_dict(migrations.weights(state, current=self.named_tensors()))

    def encode(
        self,
        texts: Any,
        *,
        batch_size: int | None = None,
        normalize_embeddings: bool = False,
        prompt: str | None = None,
        prompt_name: str | None = None,
        long: str = "head",
        truncate_dim: int | None = None,
        show_progress_bar: bool = False,
        convert_to_numpy: bool = True,
        output_value: str = "sentence_embedding",
    ) -> Any:
        """Return float32 vectors: (N, D) for N texts, (D,) for one string. `prompt` goes before each text.

        `long` is for a text that does not fit: keep its "head", its "tail" or "both"; "compress" it to its
        most typical sentences; take the "mean" or the "max" of the vectors of its chunks; or in XLNet, read
        each chunk with a "memory" of the last.
        Without `convert_to_numpy`, the N vectors come as a list.
        With `output_value="token_embeddings"`, each text gives its L tokens' vectors in context, (L, C).
        """
        if prompt_name is not None and prompt is not None:
            warn("both prompt and prompt_name are given, so prompt_name is ignored")
        elif prompt_name is not None:
            prompt = self.prompt_named(prompt_name)
        total = len(texts) if isinstance(texts, list | tuple) else None
        if output_value == "token_embeddings":
            if normalize_embeddings or truncate_dim is not None or long not in ("head", "memory"):
                raise TinyctError(
                    "normalize_embeddings, truncate_dim and any long but memory are not for token_embeddings"
                )
            single_rows: Any = ([states] for states in self.token_vectors(texts, batch_size, prompt, long))
            token_states = [states for (states,) in track(single_rows, show_progress_bar, total)]
            return token_states[0] if isinstance(texts, str) else token_states
        if output_value != "sentence_embedding":
            raise TinyctError(
                f"output_value is 'sentence_embedding' or 'token_embeddings', not {output_value!r:.40}"
            )
        encoder = self if truncate_dim is None else self.truncated(truncate_dim)
        windows = encoder.stream(texts, batch_size, normalize_embeddings, prompt, long)
        vectors = np.empty((total or 0, encoder.get_sentence_embedding_dimension()), np.float32)
        end = 0
        for window in track(windows, show_progress_bar, total):
            end += len(window)
            if end > len(vectors):
                vectors.resize((end, vectors.shape[1]), refcheck=False)  # grows in place
            vectors[end - len(window) : end] = window
        vectors.resize((end, vectors.shape[1]), refcheck=False)
        if isinstance(texts, str):
            return vectors[0]
        return vectors if convert_to_numpy else list(vectors)

    def similarity(self, a: Any, b: Any) -> np.ndarray:
        """Compare each vector of a with each of b, (N, M), by the cosine unless the model names a measure."""
        if any(np.asarray(x).dtype.kind not in "fiu" for x in (a, b)):
            raise TinyctError("similarity takes vectors: encode the texts first")
        a = np.atleast_2d(np.asarray(a, np.float32))
        b = np.atleast_2d(np.asarray(b, np.float32))
        if a.ndim != 2 or a.shape[1:] != b.shape[1:]:
            raise TinyctError(f"similarity takes rows of one width, not shapes {a.shape} and {b.shape}")
        if self.similarity_fn_name == "cosine":
            return normalize(Tensor(a)).data @ normalize(Tensor(b)).data.T
        if self.similarity_fn_name == "dot":
            return a @ b.T
        order = 1 if self.similarity_fn_name == "manhattan" else 2
        return -np.array([np.linalg.norm(b - row, order, axis=1) for row in a]).reshape(len(a), len(b))

    @property
    def device(self) -> str:
        return backend.device_of(self.any_weight)

    def get_embedding_dimension(self) -> int:
        return self.get_sentence_embedding_dimension()

    def prompt_named(self, name: str) -> str:
        raise TinyctError(f"prompt_name is for a model of text, and this one is {self.kind}")

    def truncated(self, truncate_dim: int) -> "Encoder":
        raise TinyctError(f"truncate_dim is for a model of text, and this one is {self.kind}")

    def token_vectors(
        self, texts: Any, batch_size: int | None, prompt: str | None, long: str = "head"
    ) -> Iterator[Any]:
        raise TinyctError(f"token_embeddings is for a model of text, and this one is {self.kind}")

    # A subclass defines the rest, with `forward` and the class method `read`.

    stream: Callable[..., Iterator[np.ndarray]]  # yields the vectors of `encode`, a window at a time
    write: Callable[..., None]  # writes the model's files into a directory that exists
    get_sentence_embedding_dimension: Callable[..., int]

    @property
    def kind(self) -> str:
        """Name the kind of model, such as "a Transformer". Objectives say which kinds they can train."""
        raise NotImplementedError

    @property
    def body(self) -> Module:
        """Return the network without its heads and its pooling."""
        raise NotImplementedError

    @property
    def any_weight(self) -> Array:
        """Return one of the weights, which shows their dtype and their device."""
        return next(walk(self.body))[1].data


def _subclass_for(folder: Folder) -> str:
    match folder.json("modules.json", None), folder.json("config.json", None):
        case [{"type": str(first)}, *_], _ if first.endswith(".StaticEmbedding"):
            return STATIC_ENCODER
        case None, {"model_type": "model2vec"}:
            return STATIC_ENCODER
        case _, {"model_type": model_type} if model_type in IMAGE_TYPES:
            return IMAGE_ENCODER
    return TEXT_ENCODER


def track(windows: Iterable[np.ndarray], progress: bool, total: int | None = None) -> Iterator[np.ndarray]:
    """Yield the windows unchanged, counting their rows on a bar if standard error is a terminal."""
    if not progress:
        yield from windows
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" rows", disable=None, leave=False) as bar:
        for window in windows:
            bar.update(len(window))
            yield window
