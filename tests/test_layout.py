"""Imports point one way, and the package lists all of itself."""

import ast
import configparser
import graphlib
import subprocess
import sys
from pathlib import Path

import tinyct
from tinyct.objectives import OBJECTIVES

EXTRAS = (
    "numba llvmlite threadpoolctl cupy ml_dtypes torch huggingface_hub scipy matplotlib PIL pyarrow "
    "openpyxl mpi4py starlette uvicorn"
)
ROOT = Path(__file__).parents[1]
STACK = ["backend", "autograd", "nn losses", "models", "tasks", "serving", "objectives", "training", "cli"]
MAY_IMPORT = {
    "errors": "",
    "lazy": "",
    "io": "",
    "text": "io",
    "vision": "io backend",
    "data": "io text vision",
}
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
            assert used <= {layer, "errors", "lazy", "__version__", *MAY_IMPORT[layer].split()}, path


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


def test_no_file_of_tinyct_imports_an_extra_until_it_is_used():
    """An extra is refused, so that this fails whether or not it is installed."""
    code = f"""
import importlib, pkgutil, sys
class Refuse:
    def find_spec(self, name, *_):
        assert name not in {EXTRAS.split()!r}, name
sys.meta_path.insert(0, Refuse())
import tinyct
for module in pkgutil.walk_packages(tinyct.__path__, "tinyct."):
    if module.name != "tinyct.__main__":
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_generic_path_names_no_objective():
    papers = {kind.__name__ for kind in OBJECTIVES.values()} | {"Recipe"}
    for path in [*(ROOT / "tinyct/training").glob("*.py"), *(ROOT / "tinyct/cli").glob("*.py")]:
        used = {
            getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(ast.parse(path.read_bytes()))
        }
        assert not used & papers, path


def test_the_lazy_names_are_those_that_a_type_checker_sees():
    for package in tinyct, tinyct.tasks:
        seen = {name.rpartition(".")[2] for name in imports(Path(package.__file__))}
        assert seen - {"TYPE_CHECKING", "lazy_attributes"} == set(package.__all__)
        assert all(getattr(package, name) is not None for name in package.__all__)


def test_the_documented_modules_are_there_after_a_bare_import():
    code = (
        "import tinyct as t; t.objectives.SimCSE, t.io.reader.Source, t.io.folder.Folder, t.autograd.tensor"
    )
    subprocess.run([sys.executable, "-c", code + ", t.backend.array_module, t.optim.AdamW"], check=True)
