import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from helpers import TEXTS, tiny_encoder
from tinyct.cli import main

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=30, derandomize=True, **common)
settings.register_profile("long", max_examples=1000, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; a test that asks for it is skipped without it."""
    folder = Path(os.environ.get("TINYCT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no data sets: set TINYCT_DATA")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `tinyct` in a folder with `model` and `texts.txt`. Gives the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    tiny_encoder().save("model")
    Path("texts.txt").write_text("\n".join(TEXTS))
    return lambda line, *more: (main([*line.split(), *more]), *capsys.readouterr())
