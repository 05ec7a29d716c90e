"""From `import` to the first vector, in a new process, against sentence-transformers: python bench/start.py

The model's files are on disk, in the page cache. Each of tinyct's runs has an empty cache of kernels, as on
its very first, but for a second run. The memory is the process's peak, as Linux reports it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np

from harness import Result, agreement, print_table, processor

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PROGRAM = """
import json, sys, time
sys.modules.update(dict.fromkeys({absent}))
start = time.perf_counter()
{load}({model!r}, local_files_only=True, **{keywords})
vector = encoder.encode([f"A man plays flute number {{n}} in the park." for n in range({count})])[0]
seconds = time.perf_counter() - start
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([seconds, int(peak) * 1024, vector.tolist()]))
"""
TINYCT = "import tinyct; encoder = tinyct.Encoder.load"
PEER = "from sentence_transformers import SentenceTransformer; encoder = SentenceTransformer"
INT8 = "In int8, from a folder"
FAST = ["numba", "llvmlite", "threadpoolctl"]


def run(
    load: str, model: str, absent: list[str], keywords: dict[str, str], times: int = 1, count: int = 1
) -> list:
    """The seconds, the peak bytes and the vector of the last run."""
    program = PROGRAM.format(load=load, model=model, absent=absent, keywords=keywords, count=count)
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        for _ in range(times):
            done = subprocess.run(
                [sys.executable, "-c", program], capture_output=True, check=True, env=environment
            )
    return json.loads(done.stdout)


def main() -> None:
    from huggingface_hub import snapshot_download

    import tinyct

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tinyct.Encoder.load(MINILM)
    folder = snapshot_download(MINILM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    jobs = {
        "sentence-transformers, from a folder": (PEER, folder, [], {}),
        "tinyct with `fast`, from a folder": (TINYCT, folder, [], {}),
        "NumPy alone, from a folder": (TINYCT, folder, FAST, {}),
        "With `fast`, by name from the hub's cache": (TINYCT, MINILM, [], {}),
        INT8: (TINYCT, folder, [], {"precision": "int8"}),
    }
    rounds = [[run(*job) for job in jobs.values()] for _ in range(options.rounds + 1)][1:]
    results = {}
    for name, runs in zip(jobs, zip(*rounds)):
        seconds, peaks, vectors = zip(*runs)
        results[name] = Result(np.array(vectors[0]), [*seconds], statistics.median(peaks))
    agreement(results, 0.01)
    agreement({name: result for name, result in results.items() if name != INT8}, 1e-4)
    peer = next(iter(results.values()))
    print(processor(), end="\n\n")
    print_table(
        ["Start", "Time", "Of the baseline's", "Peak MiB", "Of the baseline's"],
        (
            [
                name,
                r,
                f"{r.median / peer.median:.3f}",
                f"{r.memory / 2**20:.0f}",
                f"{r.memory / peer.memory:.2f}",
            ]
            for name, r in results.items()
        ),
    )
    header = ["1,000 sentences in a new process", "Empty cache, s", "Full cache, s", "Difference"]
    print_table(
        header, (first_and_second(folder, x, options.rounds) for x in ("float32", "int8", "bfloat16"))
    )


def first_and_second(folder: str, precision: str, rounds: int) -> list[str]:
    from tinyct import backend

    def seconds(times: int) -> float:
        return run(TINYCT, folder, [], {"precision": precision}, times, count=1000)[0]

    first, second = np.median([[seconds(1), seconds(2)] for _ in range(rounds)], axis=0)
    falls_back = precision != "float32" and backend.precision_path(precision).startswith("float32")
    return [
        precision + ", which runs as float32 here" * falls_back,
        f"{first:.2f}",
        f"{second:.2f}",
        f"{first - second:+.2f}",
    ]


if __name__ == "__main__":
    main()
