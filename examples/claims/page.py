"""Rewrite the rows of docs/claims.md from the figures that the scripts have kept with --record."""

import importlib
import json
import re
from pathlib import Path

import claim
import verdict

PAGE = Path(__file__).parents[2] / "docs" / "claims.md"
ROWS_OF_A_SCRIPT = re.compile(
    r"^\| \[.*/claims/(\w+)\.py\).*\n(?:\| \[.*/claims/\1\.py\).*\n)*", re.MULTILINE
)


def rows_of(script: str) -> str:
    table = json.loads((claim.FIGURES / f"{script}.json").read_text(encoding="utf-8"))
    rows = ""
    for each in importlib.import_module(script).CLAIMS:
        link = f"[{each.title}](../examples/claims/{script}.py)"
        gaps = "<br>".join(verdict.describe(gap, table) for gap in each.gaps)
        control = verdict.describe(each.positive_control, table)
        rows += f"| {link} | {verdict.judge(each, table)} | {gaps} | {control} |\n"
    return rows


def rewritten(page: str) -> str:
    return ROWS_OF_A_SCRIPT.sub(lambda match: rows_of(match[1]), page)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
