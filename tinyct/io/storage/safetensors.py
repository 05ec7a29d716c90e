"""The safetensors format: 8 bytes of header length, a JSON header, then every tensor's bytes end to end."""

import json
import math
import mmap
import os
from collections.abc import Mapping
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder
from tinyct.io.storage.json_config import MAX_BYTES, parse_json

DTYPES = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BOOL": "|b1",
    "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "|i1",
    "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "|u1",
}  # fmt: skip
STORED = DTYPES | {"BF16": "<u2"}  # NumPy has no bfloat16, so its bits are read as integers
LARGE = 1 << 25  # bytes. Such a weight is a table of tokens, of which a job uses few rows.
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


class Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: str
    shape: list[int]


def read_safetensors(
    path: str | os.PathLike[str], *, mapped: bool = False, immutable: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the tensors, each read straight into a separate array, and the metadata. BF16 becomes float32.

    If `mapped`, the arrays are read-only views of the file, whose pages are read as they are touched.
    With `immutable`, for a file that never changes, only the large tables are views, with copy on write.
    """
    try:
        with open(path, "rb") as file:
            entries, metadata = _read_header(file, str(path))
            start = file.tell()
            view = None
            if mapped or (immutable and start % 8 == 0):
                access = mmap.ACCESS_READ if mapped else mmap.ACCESS_COPY
                view = memoryview(mmap.mmap(file.fileno(), 0, access=access))[start:]
            arrays = {}
            for entry in entries:
                file.seek(start + entry.start)
                is_view = mapped or (entry.end - entry.start > LARGE and entry.start % 4 == 0)
                arrays[entry.name] = _read_tensor(file, view if is_view else None, entry, str(path))
            return arrays, metadata
    except OSError as error:
        raise TinyctError(f"cannot read {path}: {error.strerror}") from error


def data_offset(path: str | os.PathLike[str], name: str) -> int:
    """Return the byte of the file at which a tensor starts."""
    with open(path, "rb") as file:
        entries, _ = _read_header(file, str(path))
        return file.tell() + next(entry.start for entry in entries if entry.name == name)


def is_mapped(array: np.ndarray) -> bool:
    """Return whether the array is a view of a file, so that reading its values reads the disk."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, memoryview) and isinstance(owner.obj, mmap.mmap)


def write_safetensors(
    path: str | os.PathLike[str], tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None
) -> None:
    """Write the same bytes for the same contents. Not atomic by itself: use it within write_folder."""
    if not all(isinstance(text, str) for item in (metadata or {}).items() for text in item):
        raise TinyctError(f"cannot write {path}: metadata must map strings to strings")
    header: dict[str, Any] = {"__metadata__": dict(metadata)} if metadata else {}
    codes = {dtype: code for code, dtype in DTYPES.items()}
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))  # widest first: all aligned
    end = 0
    for name in names:
        array = tensors[name]
        code = codes.get(array.dtype.newbyteorder("<").str)
        if code is None or name == "__metadata__":
            raise TinyctError(f"cannot write {path}: safetensors cannot hold {name!r} of type {array.dtype}")
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": (end, end + array.nbytes)}
        end += array.nbytes
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    try:
        with open(path, "wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for name in names:
                file.write(np.ascontiguousarray(tensors[name], DTYPES[header[name]["dtype"]]).ravel().data)
    except OSError as error:
        raise TinyctError(f"cannot write {path}: {error.strerror}") from error


def read_weights(folder: Folder, name: str | None = None) -> dict[str, np.ndarray]:
    """Return a model's weights, from one file or from the shards that an index lists."""
    for file in [name] if name else [WEIGHTS, INDEX]:
        if path := folder.find(file):
            is_index = file.endswith(".index.json")
            return (
                _read_shards(folder, file)
                if is_index
                else read_safetensors(path, immutable=folder.is_from_hub)[0]
            )
    from tinyct.io.storage.pickles import refuse_pickle

    refuse_pickle(folder, "pytorch_model.bin", name or WEIGHTS)


def _read_shards(folder: Folder, index_name: str) -> dict[str, np.ndarray]:
    index = folder.json(index_name)
    shard_of = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shard_of, dict) or not all(isinstance(shard, str) for shard in shard_of.values()):
        raise TinyctError(f"{folder.name}: {index_name} has no weight_map from names to files")
    weights: dict[str, np.ndarray] = {}
    for shard in sorted(set(shard_of.values())):
        path = folder.find(shard)
        if path is None:
            raise TinyctError(f"{folder.name} has no {shard}, which {index_name} lists")
        tensors = read_safetensors(path, immutable=folder.is_from_hub)[0]
        if disputed := tensors.keys() ^ {name for name in shard_of if shard_of[name] == shard}:
            raise TinyctError(f"{folder.name}: {shard} and {index_name} disagree about {min(disputed)!r}")
        weights |= tensors
    return weights


def _read_header(file: BufferedReader, path: str) -> tuple[list[Entry], dict[str, str]]:
    """Return the entries in file order, and the metadata, all checked before any memory is allocated."""
    if file.peek().startswith(b"version https://git-lfs"):
        raise TinyctError(f"{path} is a Git LFS pointer, not the weights: run git lfs pull")
    length = int.from_bytes(file.read(8), "little")
    available = os.fstat(file.fileno()).st_size - 8 - length
    if length > MAX_BYTES:
        raise TinyctError(f"{path} is not safetensors, or has a header over {MAX_BYTES // 10**6} MB")
    if available < 0:
        raise TinyctError(f"{path} is truncated: it ends inside its header")
    header = parse_json(file.read(length), f"the header of {path}")
    if not isinstance(header, dict):
        raise TinyctError(f"{path} is not safetensors: its header is not a JSON object")
    metadata = header.pop("__metadata__", None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(text, str) for text in metadata.values()):
        raise TinyctError(f"{path}: the metadata does not map strings to strings")
    entries = sorted(_entry(name, fields, path) for name, fields in header.items())
    end = 0
    for entry in entries:
        if entry.start != end:
            fault = "overlaps another tensor" if entry.start < end else "follows bytes that no tensor owns"
            raise TinyctError(f"{path}: {entry.name!r} {fault}")
        end = entry.end
    if available < end:
        raise TinyctError(f"{path} is truncated: it has {available:,} of its {end:,} bytes of tensors")
    if available > end:
        raise TinyctError(f"{path} has {available - end:,} bytes that no tensor owns")
    return entries, metadata


def _entry(name: str, fields: Any, path: str) -> Entry:
    match fields:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]}:
            valid = len(shape) <= 32 and all(type(n) is int and 0 <= n < 2**63 for n in (*shape, start, end))
        case _:
            valid = False
    if not valid:
        raise TinyctError(f"{path}: {name!r} lacks a valid dtype, shape or data_offsets")
    if dtype not in STORED:
        raise TinyctError(f"{path}: {name!r} has the type {dtype!r}, which is not supported")
    if end - start != math.prod(shape) * np.dtype(STORED[dtype]).itemsize:
        raise TinyctError(f"{path}: {name!r} is {dtype} of shape {shape} but has {end - start} bytes")
    return Entry(start, end, name, dtype, shape)


def _read_tensor(file: BufferedReader, view: memoryview | None, entry: Entry, path: str) -> np.ndarray:
    try:
        if view is None:
            buffer = np.empty(entry.end - entry.start + 64, np.uint8)  # to start on a cache line
            array = np.ndarray(entry.shape, STORED[entry.dtype], buffer.data, -buffer.ctypes.data % 64)
        else:
            array = np.frombuffer(view[entry.start : entry.end], STORED[entry.dtype]).reshape(entry.shape)
    except ValueError:  # such as (0, 2**62, 2**62), which needs no bytes
        raise TinyctError(f"{path}: {entry.name!r} has the impossible shape {entry.shape}") from None
    if view is None and file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
        raise TinyctError(f"{path} was truncated while it was being read")
    if entry.dtype != "BF16":
        return array
    wide = np.empty(entry.shape, np.float32)  # a bfloat16 is the upper half of a float32
    np.left_shift(array, 16, out=wide.view(np.uint32), dtype=np.uint32)
    return wide
