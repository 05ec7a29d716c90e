"""A plugin for pytest under qemu, where a test cannot start another ARM program."""

import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def no_other_python(monkeypatch):
    start = subprocess.Popen.__init__

    def checked(self, command, *args, **kwargs):
        if command[0] == sys.executable:
            pytest.skip("it starts another Python, which the emulator cannot")
        start(self, command, *args, **kwargs)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked)
