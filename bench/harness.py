"""Time tinyct and its peers: a process for each, taking turns, so that all meet the same machine.

A job is a function at the top of a module. It does its set-up and returns `run`, which does the timed
work, waits for any device, and returns a small NumPy array by which the jobs are checked to agree.
If `run` has an attribute `memory`, that function gives its peak bytes; otherwise the process's are taken.
"""

import itertools
import multiprocessing
import os
import platform
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Result:
    output: np.ndarray  # of the first run
    seconds: list[float] = field(default_factory=list)
    memory: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        """The median, and half the range between the quartiles."""
        low, high = np.percentile(self.seconds, [25, 75])
        digits = max(0, 2 - int(np.floor(np.log10(self.median * 1000))))
        return f"{self.median * 1000:,.{digits}f} ms ±{(high - low) / 2 / self.median:.0%}"


class Workers:
    """One process for each name, kept until the block ends."""

    def __init__(self, names: Sequence[str], pause: float = 0.0) -> None:
        """`pause` is the time between turns, for the last one's threads to stop spinning."""
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they hold a current OpenBLAS back
            os.environ.pop(name, None)
        context, self.pipes, self.processes, self.pause = multiprocessing.get_context("spawn"), {}, [], pause
        for name in names:
            self.pipes[name], theirs = context.Pipe()
            self.processes.append(context.Process(target=_serve, args=(theirs,), daemon=True))
            self.processes[-1].start()
            theirs.close()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: Any) -> None:
        for pipe, process in zip(self.pipes.values(), self.processes):
            pipe.close()
            process.join(10)
            process.kill()

    def compare(self, jobs: Mapping[str, Callable[[], Any]], rounds: int, warm: int = 1) -> dict[str, Result]:
        """`jobs` has a job for each worker, its arguments bound. All are set up, then timed in turn."""
        for name, job in jobs.items():
            self.pipes[name].send(job)
        results = {name: Result(self._answer(name)) for name in jobs}
        for turn in range(warm + rounds):
            for name, result in results.items():
                time.sleep(self.pause)
                self.pipes[name].send(None)
                seconds, result.memory = self._answer(name)
                result.seconds += [seconds] * (turn >= warm)
        return results

    def _answer(self, name: str) -> Any:
        answer = self.pipes[name].recv()
        if isinstance(answer, str):
            raise RuntimeError(f"{name} failed:\n{answer}")
        return answer


def _serve(pipe: Any) -> None:
    run = None
    while True:
        try:
            job = pipe.recv()
        except EOFError:
            return
        try:
            if job:
                run = None  # free the last job first
                run = job()
                pipe.send(np.asarray(run()))
            else:
                start = time.perf_counter()
                run()
                seconds = time.perf_counter() - start
                pipe.send((seconds, getattr(run, "memory", peak_memory)()))
        except Exception:
            pipe.send(traceback.format_exc())


def peak_memory() -> int:
    """On Linux, getrusage would count the parent's peak at the time of the fork."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def agreement(results: Mapping[str, Result], tolerance: float) -> float:
    """The largest difference of any output from the first job's. Beyond `tolerance`, the timing is void."""
    first, *others = (result.output for result in results.values())
    gap = float(np.max([np.abs(output - first).max() for output in others]))
    if not gap <= tolerance:
        raise AssertionError(f"the outputs of {', '.join(results)} differ by {gap}, more than {tolerance}")
    return gap


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def processor() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.machine())
