"""The manual covers every objective, command, public name and example, and its links lead somewhere."""

import importlib
import importlib.util
import re
from pathlib import Path

import pytest

from tinyct.cli import main
from tinyct.objectives import OBJECTIVES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDE = [ROOT / "docs/guide.md", *ROOT.glob("docs/guide/*.md")]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], (path, anchor)


def test_each_page_is_in_an_index():
    for page in PAGES[1:]:
        index = ROOT / ("docs/guide.md" if page.parent.name == "guide" else "README.md")
        assert f"({page.relative_to(index.parent).as_posix()}" in read(index), page.name


def test_each_objective_has_a_row_that_links_to_its_file():
    rows = re.findall(r"\(\.\./(tinyct/\S+)\.py\) \| `(\S+)", read("docs/papers.md"))
    assert sorted(name for _, name in rows) == sorted(OBJECTIVES)
    for path, name in rows:
        assert OBJECTIVES[name].__module__ == path.replace("/", ".")
    assert f"{len(OBJECTIVES)} objectives" in read("README.md")


def test_the_public_names_exist_and_include_every_export():
    section = read("docs/python.md").split("## Public names")[1].split("\n## ")[0]
    listed = {}
    for module, cell in re.findall(r"^\| `(tinyct\S*)` \| (.*)", section, re.MULTILINE):
        listed[module.replace("tinyct.optim", "tinyct.training.optim")] = set(re.findall(r"`(\w+)`", cell))
    for path in ROOT.glob("tinyct/**/*.py"):
        if re.search(r"^__all__", read(path), re.MULTILINE):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            assert listed.get(module) == set(importlib.import_module(module).__all__), module
    for module, names in listed.items():
        if module.startswith("tinyct_kernels.cpu") and not importlib.util.find_spec("numba"):
            continue
        assert names <= set(dir(importlib.import_module(module))), module


@pytest.mark.parametrize("parent", [[], ["eval"]])
def test_each_command_has_a_row(parent, capsys):
    with pytest.raises(SystemExit):
        main([*parent, "--help"])
    names = re.findall(r"^    ([a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert len(names) > 5
    assert not [name for name in names if f"`{' '.join([*parent, name])}" not in read("docs/commands.md")]


def test_each_example_is_in_the_guide():
    guide = "".join(map(read, GUIDE))
    assert not [path for path in ROOT.glob("examples/*.py") if f"/{path.name})" not in guide + "/common.py)"]
