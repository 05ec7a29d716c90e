import io
import sys

import pytest

from tinyct.io.reader import Source


@pytest.fixture
def read(tmp_path):
    """Save `content` under `name`, or pipe it in if that is "-", and read it."""

    def run(function, name, content, **flags):
        content = content.encode() if isinstance(content, str) else content
        with pytest.MonkeyPatch.context() as patch:
            if name == "-":
                patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
            else:
                (tmp_path / name).write_bytes(content)
            return list(function(Source(name if name == "-" else tmp_path / name, **flags)))

    return run
