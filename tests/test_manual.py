"""The manual covers every objective, command and example, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tinyct.cli import main
from tinyct.objectives import OBJECTIVES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], (path, anchor)
    assert page.name in read("README.md") + "README.md"


def test_each_objective_has_a_row_with_its_file_and_a_test():
    rows = re.findall(r"\[(\w+)\.py\].*\(\.\./(tests/.*)\) `(\w+)` \| `(\S+)", read("docs/papers.md"))
    assert sorted(row[3] for row in rows) == sorted(OBJECTIVES)
    for module, tests, words, name in rows:
        assert OBJECTIVES[name].__module__ == f"tinyct.objectives.{module}"
        assert f"def test_{words}" in read(tests)
    assert f"{len(OBJECTIVES)} objectives" in read("README.md")


@pytest.mark.parametrize("parent", [[], ["eval"]])
def test_each_command_has_a_row(parent, capsys):
    with pytest.raises(SystemExit):
        main([*parent, "--help"])
    names = re.findall(r"^    ([a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert len(names) > 5
    assert not [name for name in names if f"`{' '.join([*parent, name])}" not in read("docs/commands.md")]


def test_each_example_is_in_the_guide():
    assert not [path for path in ROOT.glob("examples/[0-9]*.py") if path.name not in read("docs/guide.md")]
