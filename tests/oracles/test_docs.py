"""Every snippet of the README and the manual runs as it is written, but that a training is two steps.

The chapters under docs/guide/ have tests of their own, in tests/guide/.
"""

import configparser
import functools
import gzip
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from helpers import CORPUS, HELD_OUT, PIXELS, ROWS, TEXTS, allowing, backwards, tiny_encoder
from tinyct.cli import demo, main

pytestmark = allowing("were given", "left out", "is dropped")


ROOT = Path(__file__).parents[2]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SNIPPET = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
FILES = {
    "notes/git.md documents.txt": TEXTS,
    "sentences.txt titles.txt new-reports.txt DATA/wiki-sentences/train.txt.gz": TEXTS,
    "corpus.txt": [*CORPUS, "the king and the woman saw a man", ""] * 5,
    "held-out.txt": backwards(CORPUS),
    "dev.tsv": HELD_OUT,
    "DATA/wikiqa/train.tsv.gz DATA/wikiqa/dev.tsv.gz": [
        ("question", "sentence", "label"),
        *((a, b, n % 2) for a in TEXTS[:3] for n, b in enumerate(TEXTS[6:])),
    ],
    "scored.tsv sts.tsv DATA/stsb-en/test.tsv.gz": ROWS["scored pair"],
    "labelled.tsv reports.tsv questions.tsv": [("text", "label"), *ROWS["labelled text"]],
    "train.tsv": [(text, n % 2) for n, text in enumerate(TEXTS)],
    "test.tsv": [(text, n % 2) for n, text in enumerate(backwards(TEXTS))],
    "labelled-pairs.tsv": ROWS["labelled pair"],
    "pairs.tsv": [("question", "answer"), *ROWS["pair"]],
    "held-out.tsv": [("question", "answer"), *(row[:2] for row in HELD_OUT)],
    "triplets.tsv": ROWS["triplet"],
    "reports.jsonl": [json.dumps({"text": " ".join(TEXTS * 5)})],
    "tagged.jsonl": [json.dumps({"tokens": words, "tags": tags}) for words, tags in ROWS["tagged"]],
    "dev.conll test.conll": [
        row for words, tags in ROWS["tagged"] for row in [*zip(words[::-1], tags[::-1]), ""]
    ],
    "wordsim353.tsv": [("king", "man", 6.5), ("dog", "cat", 7.5), ("apple", "horse", 1.5)],
}


@pytest.fixture(autouse=True)
def the_readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "run_demo", functools.partial(demo.run_demo, steps=2))
    for names, rows in FILES.items():
        text = "".join((row if isinstance(row, str) else "\t".join(map(str, row))) + "\n" for row in rows)
        for path in map(Path, names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    for folder in "pictures", "held-out", "few-labelled", "new-pictures":
        for n, pixels in enumerate(PIXELS):
            (path := Path(folder, ["dogs", "cats"][n % 2], f"{n}.jpg")).parent.mkdir(
                exist_ok=True, parents=True
            )
            Image.fromarray(pixels[::-1] if folder == "held-out" else pixels).resize((32, 32)).save(path)


def shell(words):
    words = [MODEL if word == "MODEL" else word for word in words]
    if "train" in words:
        words = ["--steps" if word == "--epochs" else word for word in words]  # they cannot go together
        words += ["--steps", "2", "--overwrite"]  # the last --steps counts
    if words[0] == "pip":
        (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
        assert set(words[2].strip(".[]").split(",")) <= set(setup["options.extras_require"])
    elif words[0] == "make":
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True)
    elif words[0] == "mpiexec":
        here = Path(sys.executable).parent
        subprocess.run([here / x if x in ("mpiexec", "tinyct") else x for x in words], check=True)
    else:
        assert words[0] == "tinyct"
        return main(words[1:])
    return 0


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if SNIPPET.search(text)))
def test_the_snippets_run(page, capsys):
    names = {}
    for n, (language, snippet) in enumerate(SNIPPET.findall(PAGES[page])):
        if language == "python":
            (script := Path(f"snippet{n}.py")).write_text(snippet, encoding="utf-8")
            names = runpy.run_path(str(script), names)
            continue
        for line in snippet.replace("\\\n", " ").splitlines():
            if line.startswith("#"):  # what the command above it prints
                continue
            status, errors = shell(shlex.split(line, comments=True)), capsys.readouterr().err
            assert status == 0 or ("--device cuda" in line and "device 'cuda'" in errors), (line, errors)


@pytest.mark.parametrize("command", re.findall(r"`([^`]+)` \|$", PAGES["papers.md"], re.MULTILINE))
def test_the_command_of_each_paper_runs(command):
    tiny_encoder().save("teacher")  # to distil a real model, its whole vocabulary would be encoded
    command = command.replace("MODEL", "teacher")
    assert shell(["tinyct", "train", *command.split(), "--out", "DIR"]) == 0
    assert len(Path("DIR/metrics.jsonl").read_text().splitlines()) == 2
