"""The Python in the README and in the manual runs as it is written."""

import re
from pathlib import Path

import pytest

import tinyct


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/images.md"])
def test_the_snippets_run(page, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("sentences.txt").write_text("A dog barks.\nThe cat sleeps.\n")
    names = {"__name__": __name__}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(snippet, names)
    example, shape = (names["images"][0], (16, 256)) if "images" in names else ("a dog", (2, 384))
    assert names["vectors"].shape == shape
    assert tinyct.Encoder.load("my-encoder").encode(example).shape == shape[1:]
