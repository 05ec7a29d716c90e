"""Put Pyodide and the wheels beside the page, in runtime/. It needs pip and npm. `make web` runs it."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYODIDE = "pyodide@314.0.8"
FILES = "pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json"
ITS_PYTHON = "--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32", "--only-binary=:all:"
NEEDED = "numpy>=2.6.0rc1", "tqdm"  # the first NumPy with a wheel for that platform


def pip(*arguments: str | Path) -> None:
    subprocess.run(
        [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True
    )


def main() -> None:
    npm = shutil.which("npm") or sys.exit(
        "error: the page is built with npm, which fetches Pyodide: install Node.js"
    )
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "runtime")
        pip("download", "--dest", built, *ITS_PYTHON, *NEEDED)
        pip("wheel", "--no-deps", "--wheel-dir", built, HERE.parents[1])
        (built / "wheels.json").write_text(json.dumps(sorted(wheel.name for wheel in built.glob("*.whl"))))

        subprocess.run([npm, "pack", "--silent", PYODIDE], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
            for name in FILES:
                (built / name).write_bytes(package.extractfile(f"package/{name}").read())

        shutil.rmtree(HERE / "runtime", ignore_errors=True)
        shutil.move(built, HERE / "runtime")
    print(f"Built. To see it: {Path(sys.executable).name} -m http.server --bind 127.0.0.1 --directory {HERE}")


if __name__ == "__main__":
    main()
