"""Imports point one way, and the package lists all of itself."""

import ast
import configparser
import graphlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
STACK = ["backend", "autograd", "nn losses", "models", "objectives", "training", "tasks", "cli"]
MAY_IMPORT = {"errors": "", "io": "", "text": "io", "vision": "io backend", "data": "io text vision"}
for height, layer in enumerate(STACK):
    leaves = ["io text vision data"] if height >= STACK.index("models") else []
    MAY_IMPORT |= dict.fromkeys(layer.split(), " ".join(STACK[:height] + leaves))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    for path in (ROOT / "tinyct").rglob("*.py"):
        layer = path.relative_to(ROOT / "tinyct").parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            used = {name.split(".")[1] for name in imports(path) if name.startswith("tinyct.")}
            assert used <= {layer, "errors", "__version__", *MAY_IMPORT[layer].split()}, path


def test_the_only_cycle_between_files_is_that_of_tensor_and_its_notation():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "tinyct").rglob("*.py")
    }
    # `from a import b` names the file a.b if there is one, and otherwise a. Lazy imports count too.
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)} & paths.keys()
        for module, path in paths.items()
    }
    graph["tinyct.autograd.tensor"].remove("tinyct.autograd.basic")
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, with the files


def test_only_the_backend_names_the_fast_paths_and_they_know_nothing_of_tinyct():
    for path in (ROOT / "tinyct").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert path.name == "backend.py" or not ("cupy" in text or "tinyct_kernels" in text), path
    for path in (ROOT / "kernels").rglob("*.py"):
        assert not any(name.split(".")[0] == "tinyct" for name in imports(path)), path


def test_every_package_is_listed_and_kernels_is_none():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = [(ROOT, ROOT / "tinyct"), (ROOT / "kernels", ROOT / "kernels")]
    found = {
        ".".join(p.parent.relative_to(base).parts) for base, top in folders for p in top.rglob("__init__.py")
    }
    assert found == set(setup["options"]["packages"].split())


def test_importing_tinyct_loads_no_extra():
    code = "import sys, tinyct.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tinyct" in loaded and not {"numba", "cupy", "torch", "huggingface_hub", "scipy"} & set(loaded)
