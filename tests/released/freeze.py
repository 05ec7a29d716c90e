"""Save files of every kind with the installed tinyct, and record what they give.

    python tests/released/freeze.py tests/released/format-N.zip

Run it once for each format version, at the commit that releases it. An archive never changes afterwards.
The models are very narrow, and their weights large, so that each weight matters to the recorded numbers.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import observe

import tinyct
from helpers import CORPUS, NAMES, PIXELS, RECORDS, ROWS, TEXTS
from tinyct.models import text_encoder
from tinyct.models.checkpoints import families
from tinyct.models.pooling import Dense, Normalize, Pooling
from tinyct.objectives import OBJECTIVES

STEPS, STOP = 4, 2
TEXT = {"batch_size": 4, "max_length": 24, "lr": 0.01}
IMAGE = {"batch_size": 6, "lr": 0.001, "width": 2, "dimensions": 4}
WORDS = {"min_count": 1, "dimensions": 4, "lr": 0.05}
SETTINGS = {  # of an objective's plain run
    "simcse": {"head": True},
    "simcse-supervised": {"head": True, "negative_weight": 2},
    "albert": {"embedding_width": 4},
    "ernie-entities": {"vectors": "entities.txt"},
    **dict.fromkeys(["skipgram", "cbow", "glove"], WORDS),
}
VARIANTS = {  # further runs: the objective, the layout of its rows, and its settings
    "own": ("own", "text", {}),
    "simcse-nt-xent": ("simcse", "text", {"loss": "nt_xent"}),
    "simcse-sgd": ("simcse", "text", {"temperature": 0.05, "optimizer": "sgd"}),
    "consert-debiased": ("consert", "text", {"loss": "debiased", "positives": 2}),
    "clustering-nce": ("clustering", "text", {"loss": "nce", "rate": 0.3}),
    "bert-on-roberta": ("bert", "corpus", {"model": "models/xlm-roberta", "mask_rate": 0.3, "head": "relu"}),
    "electra-on-distilbert": ("electra", "corpus", {"model": "models/distilbert"}),
    "albert-shared-mlp": (
        "albert",
        "corpus",
        {"share": "feed-forward", "head": "linear", "embedding_width": 4},
    ),
    "t5-gated": ("t5", "corpus", {"model": "models/t5-gated"}),
    "seq2seq-on-mpnet": ("seq2seq", "corpus", {"model": "models/mpnet"}),
    "gpt-choice": ("gpt", "choice", {"task": "choice"}),
    "classify-long": ("classify", "document", {"long": "attention"}),
    "cogltx-answers": ("cogltx", "question", {}),
    "simclr-triplet": ("simclr", "image", {"loss": "triplet", "image_size": 16, "optimizer": "lars"}),
    "simclr-transformer": ("simclr", "image", {"encoder": "transformer", "width": 8, "extraction": "scales"}),
    "simclr2-finetune": ("simclr2", "labelled image", {"task": "finetune", "model": "runs/simclr2"}),
    "simclr2-distil": ("simclr2", "image", {"task": "distil", "teacher": "runs/simclr2-finetune"}),
    # These have enough rows to hold some out, or are scored on rows that they train on.
    "retrieval-held-out": ("retrieval", "many pairs", {"model": "runs/simcse"}),
    "retrieval-made-up-held-out": ("retrieval", "many documents", {"topics": 1.0}),
    "few-shot-held-out": ("few-shot", "many labels", {}),
    "classify-overlapping-eval": ("classify", "labelled text", {"eval": "data/labelled text.tsv"}),
}


def narrow(family, size, vocab_size, longest, **settings):
    config = families.config_for_size(family, size, vocab_size, 32, **settings)
    if not config.layers:
        return config
    heads, head_size = min(config.heads, 2), min(config.head_size, 4)
    return dataclasses.replace(config, width=8, heads=heads, intermediate_size=12, head_size=head_size)


def many_rows():
    """Random words. Each query is there twice, once in capitals."""
    rng, words = np.random.default_rng(0), sorted(set(" ".join(TEXTS).replace(".", "").split()))

    def text(length):
        return " ".join(rng.choice(words, length))

    pairs = [(text(4), text(8)) for _ in range(120)]
    return {
        "many pairs": [{"query": case(q), "document": d} for case in (str, str.upper) for q, d in pairs],
        "many documents": [{"title": text(5), "text": f"{text(8)}. Then {text(8)}."} for _ in range(210)],
        "many labels": [{"text": text(6), "label": ["red", "blue"][n % 2]} for n in range(260)],
    }


def write_data():
    Path("data").mkdir()
    np.savez_compressed("data/image.npz", images=PIXELS)
    np.savez_compressed("data/labelled image.npz", images=PIXELS, labels=np.arange(len(PIXELS)) % 2)
    names = [f"{opening}{name}".replace(" ", "_") for opening in ("", "Then ") for name in NAMES]
    Path("entities.txt").write_text("".join(f"{name} {n} 1 -1 0.5\n" for n, name in enumerate(names)))
    documents = [{"text": text} for text in "\n".join(CORPUS).split("\n\n")]
    as_records = {"corpus": documents + RECORDS, "question": ROWS["question"], "tagged": ROWS["tagged"]}
    for layout, records in (as_records | many_rows()).items():
        Path(f"data/{layout}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    for layout, rows in ROWS.items():
        if not any(Path("data").glob(f"{layout}.*")):
            cells = [["premise", "choice1", "choice2", "choice3", "label"]] if layout == "choice" else []
            cells += [[row] if isinstance(row, str) else row for row in rows]
            Path(f"data/{layout}.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in cells))


def save_models():
    """Those that no objective starts from scratch."""
    tokenizer = tinyct.Tokenizer.train(TEXTS + CORPUS, 90, specials=["<extra_id_0>", "<extra_id_1>"])

    def new(family, **settings):
        return text_encoder.new_encoder(tokenizer, "tiny", 32, 0, families.FAMILIES[family], **settings)

    for family in "distilbert", "xlm-roberta", "mpnet":
        new(family).save(f"models/{family}")
    new("t5", gated=True, activation="gelu_tanh").save("models/t5-gated")
    model = new("bert")
    model.pooling = Pooling(("mean", "max"), include_prompt=False)
    model.layers = [Dense(tinyct.nn.Linear(16, 6, init=tinyct.nn.normal(1, 0.3))), Normalize()]
    model.prompts, model.default_prompt_name = {"query": "who ", "document": "then "}, "query"
    model.save("models/modules-float16", dtype="float16")


def drawn_with(std):
    return mock.patch.object(text_encoder, "normal", lambda seed: tinyct.nn.normal(seed, std))


def stop_halfway(record):
    if record["step"] == STOP:
        raise InterruptedError


def save_run(name, objective, layout, settings):
    (data,) = Path("data").glob(f"{layout}.*")
    usual = IMAGE if "image" in layout else TEXT
    arguments = {"objective": objective, "data": data.as_posix(), "steps": STEPS} | usual | settings
    Path("arguments.json").write_text(json.dumps(arguments))
    std = 0.02 if objective == "elmo" else 0.2  # ELMo scales its own weights up
    with contextlib.suppress(InterruptedError), drawn_with(std):
        observe.train(".", out=f"runs/{name}", callback=stop_halfway)
    shutil.move("arguments.json", f"runs/{name}")


def save_all():
    write_data()
    save_models()
    for kind in "wordpiece", "bpe":
        tinyct.Tokenizer.train(TEXTS + CORPUS, 300, kind=kind, specials=["<own>"]).save(f"tokenizers/{kind}")
    for name, kind in OBJECTIVES.items():
        layout = "triplet" if name == "simcse-supervised" else kind.layouts[0]
        save_run(name, name, layout, SETTINGS.get(name, {}))
    for name, variant in VARIANTS.items():
        save_run(name, *variant)
    for name, inputs in {"consert": TEXTS, "amdim": PIXELS}.items():
        index = tinyct.Index(tinyct.Encoder.load(f"runs/{name}"))
        index.add(inputs)
        index.save(f"indexes/{name}")
    index = tinyct.Index(tinyct.Encoder.load("runs/simcse"))
    index.add(TEXTS, ids=[f"text {n}" for n in range(12)], metadata=[{"year": 1990 + n} for n in range(12)])
    index.save("indexes/with-ids")


def record():
    """A run's folder holds a model too. Each run goes on in a copy, since others start from its folder."""
    expected = {"models": {run.as_posix(): observe.of_model(run) for run in sorted(Path("runs").iterdir())}}
    for kind, observer in observe.OBSERVERS.items():
        for folder in sorted(Path(kind).iterdir()):
            shutil.copytree(folder, "copy")
            expected.setdefault(kind, {})[folder.as_posix()] = observer("copy")
            shutil.rmtree("copy")
    interface = {
        "names": {path: observe.signature(value) for path, value in observe.exported().items()},
        "commands": observe.flags(),
        "objectives": observe.constructors(),
    }
    Path("expected.json").write_text(json.dumps(expected))
    Path("interface.json").write_text(json.dumps(interface))


def main(archive):
    warnings.simplefilter("ignore", tinyct.TinyctWarning)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(text_encoder, "sized", narrow),
        drawn_with(0.2),
    ):
        os.chdir(folder)
        save_all()
        record()
        shutil.make_archive(str(archive.with_suffix("")), "zip")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
