import json
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.storage.npy import write_rows
from tinyct.io.storage.safetensors import DTYPES, read_safetensors, read_weights, write_safetensors

any_array = arrays(st.sampled_from(list(DTYPES.values())), array_shapes(min_dims=0, min_side=0, max_side=3))


def file_of(header, body=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def entry(start=0, end=8, dtype="F32", shape=(2,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


@given(st.dictionaries(st.text(max_size=8), any_array), st.dictionaries(st.text(), st.text()))
def test_round_trip_in_any_order_gives_the_same_bytes(tmp_path, tensors, metadata):
    write_safetensors(tmp_path / "a", tensors, metadata)
    write_safetensors(tmp_path / "b", dict(reversed(tensors.items())), dict(reversed(metadata.items())))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    loaded, loaded_metadata = read_safetensors(tmp_path / "a")
    (tmp_path / "a").write_bytes(bytes((tmp_path / "a").stat().st_size))  # the arrays are no views of it
    assert loaded_metadata == metadata and loaded.keys() == tensors.keys()
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, tensors[name], strict=True)
        assert array.flags.aligned and array.flags.writeable


def test_the_bytes_are_those_of_the_format(tmp_path):
    write_safetensors(tmp_path / "a", {"w": np.array([[1, 2], [3, 4]], ">i2").T}, {})
    header = b'{"w":{"data_offsets":[0,8],"dtype":"I16","shape":[2,2]}}'
    assert (tmp_path / "a").read_bytes() == bytes([56, 0, 0, 0, 0, 0, 0, 0]) + header + b"\1\0\3\0\2\0\4\0"


def test_bfloat16_is_widened(tmp_path):
    header = {"w": entry(0, 4, "BF16"), "s": entry(4, 6, "BF16", ())}
    (tmp_path / "a").write_bytes(file_of(header, b"\x80\x3f\x20\xc0\x00\x3f"))
    tensors, _ = read_safetensors(tmp_path / "a")
    np.testing.assert_array_equal(tensors["w"], np.array([1, -2.5], np.float32), strict=True)
    assert tensors["s"].shape == () and tensors["s"] == 0.5 and tensors["w"].flags.owndata


def test_reading_makes_no_second_copy(tmp_path):
    write_safetensors(tmp_path / "a", {"w": np.zeros(1_000_000, np.float32)})
    tracemalloc.start()
    try:
        read_safetensors(tmp_path / "a")
        assert tracemalloc.get_traced_memory()[1] < 4_500_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "truncated"),
        (file_of({"w": entry()})[:20], "ends inside its header"),
        (file_of({"w": entry()}, bytes(7)), "truncated: it has 7 of its 8 bytes"),
        (file_of({"w": entry(0, 4 * 10**12, shape=[10**12])}), "truncated"),
        (file_of({"w": entry()}, bytes(9)), "1 bytes that no tensor owns"),
        (file_of({"v": entry(), "w": entry(4, 12)}, bytes(12)), "'w' overlaps"),
        (file_of({"w": entry(4, 12)}, bytes(12)), "'w' follows bytes that no tensor owns"),
        (file_of({"w": entry(shape=[3])}, bytes(8)), r"'w' is F32 of shape \[3\] but has 8 bytes"),
        (file_of({"w": entry(shape=[-1, -2])}, bytes(8)), "'w' lacks a valid"),
        (file_of({"w": entry(0, 0, shape=[0, 2**62, 2**62])}), "impossible shape"),
        (file_of({"w": 3}), "'w' lacks a valid"),
        (file_of({"w": entry(dtype="F8_E4M3")}, bytes(8)), "'F8_E4M3', which is not supported"),
        (file_of({"__metadata__": {"a": 1}}), "metadata"),
        (file_of([]), "not a JSON object"),
        (file_of({})[:-1] + b"\xff", "not valid JSON"),
        ((10**8 + 1).to_bytes(8, "little"), "header over 100 MB"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(TinyctError, match=rf"bad\.safetensors.*{message}"):
        read_safetensors(tmp_path / "bad.safetensors")


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(TinyctError, match="cannot hold 'w' of type object"):
        write_safetensors(tmp_path / "a", {"w": np.array([None])})
    with pytest.raises(TinyctError, match="metadata must map strings to strings"):
        write_safetensors(tmp_path / "a", {}, {"step": 3})


def test_shards_must_agree_with_their_index(tmp_path):
    def weights(weight_map):
        write_json(tmp_path / "model.safetensors.index.json", {"weight_map": weight_map})
        return {name: array.tolist() for name, array in read_weights(Folder.open(tmp_path)).items()}

    write_safetensors(tmp_path / "one", {"a": np.ones(1)})
    write_safetensors(tmp_path / "two", {"b": np.zeros(1)})
    assert weights({"a": "one", "b": "two"}) == {"a": [1], "b": [0]}
    for weight_map, message in [
        ({"a": "one", "b": "one"}, "disagree about 'b'"),
        ({"a": "three"}, "has no three"),
        ({"a": "../one"}, "leads out of the folder"),
        (["one"], "no weight_map"),
    ]:
        with pytest.raises(TinyctError, match=message):
            weights(weight_map)


def test_a_pickle_is_never_opened(tmp_path):
    with pytest.raises(TinyctError, match="has no model.safetensors"):
        read_weights(Folder.open(tmp_path))
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(TinyctError, match="pytorch_model.bin.*python -c.*save_pretrained"):
        read_weights(Folder.open(tmp_path))
    write_safetensors(tmp_path / "model.safetensors", {"a": np.ones(1)})
    assert list(read_weights(Folder.open(tmp_path))) == ["a"]


@pytest.mark.parametrize("sizes", [[], [0], [3, 0, 1000]])
def test_rows_stream_into_one_npy_array(tmp_path, sizes):
    whole = np.arange(sum(sizes) * 4.0).reshape(4, -1).T
    chunks = (whole[end - size : end] for size, end in zip(sizes, np.cumsum(sizes)))
    assert write_rows(tmp_path / "a.npy", chunks, 4) == sum(sizes)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), whole.astype(np.float32), strict=True)


def test_rows_that_fail_leave_the_old_file(tmp_path):
    write_rows(tmp_path / "a.npy", [np.ones((1, 2))], 2)
    with pytest.raises(ValueError, match="width 2"):
        write_rows(tmp_path / "a.npy", [np.zeros((5, 2)), np.zeros((5, 3))], 2)
    assert np.load(tmp_path / "a.npy").tolist() == [[1, 1]]


def test_the_large_tables_of_a_lasting_file_are_mapped_and_may_be_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("tinyct.io.storage.safetensors.LARGE", 100)
    arrays, path = (
        {"a": np.ones(3, np.float32), "b": np.ones(99, np.float32), "c": np.zeros(2, np.float32)},
        tmp_path / "x",
    )
    write_safetensors(path, arrays)
    with mock.patch.object(np, "frombuffer", wraps=np.frombuffer) as viewed:
        found = read_safetensors(path, immutable=True)[0]
    np.testing.assert_equal(found, arrays)
    found["b"] += 1
    assert viewed.call_count == 1 and (read_safetensors(path)[0]["b"] == 1).all()
