"""Show that a check can fail: break one line of a kernel at a time, under AddressSanitizer."""

import importlib
import json
import os
import signal
import subprocess
import sys

import emulator
import standin


def survivors(check, mutations=()):
    """The (old, new) changes to the kernels' source with which `check()` still passes.

    `check` is a function of a test module, and must pass unchanged. `old` is replaced wherever it occurs,
    in headers too, so give enough of its surroundings. A change that does not compile is an error.
    """
    library = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    cplusplus = subprocess.check_output(["g++", "-print-file-name=libstdc++.so"], text=True).strip()
    environment = {
        **os.environ,
        "LD_PRELOAD": f"{library} {cplusplus}",  # without the second, ASan stops at a C++ exception
        "ASAN_OPTIONS": "detect_leaks=0:symbolize=0:detect_stack_use_after_return=0:redzone=128",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, __file__, check.__module__, check.__name__, json.dumps(list(mutations))]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


def survives(check, mutation):
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status != 2, f"{mutation} does not compile"
        return status == 0
    status, emulator.mutation = 1, mutation
    signal.alarm(120)  # a broken loop may never end
    try:
        check()
        status = 0
    except SyntaxError:
        status = 2
    finally:
        os._exit(status)


if __name__ == "__main__":
    assert standin.install()
    check = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    check()
    print(json.dumps([mutation for mutation in json.loads(sys.argv[3]) if survives(check, mutation)]))
