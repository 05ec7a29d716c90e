"""Runs `tinyct serve` in a process of its own, on a free port of 127.0.0.1."""

import contextlib
import os
import re
import subprocess
import sys


@contextlib.contextmanager
def serving(*arguments, key=""):
    """Yield the process and its port, once it is ready. It runs without kernels, which are slow to load."""
    command = [sys.executable, "-m", "tinyct", "serve", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"TINYCT_API_KEY": key, "TINYCT_KERNELS": "off"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            line = process.stderr.readline()
            ready = re.fullmatch(r"tinyct: serving .* at http://127\.0\.0\.1:(\d+)\n", line)
            assert ready, line
            yield process, int(ready[1])
        finally:
            process.kill()
