"""The library is whole without the package of kernels."""

import subprocess
import sys

ALONE = """
import sys, warnings
sys.modules["tinyct_kernels"] = None  # as if tinyct/ had been copied alone
warnings.simplefilter("error")
import tinyct, tinyct.cli
texts = ["a dog barks", "the cat sleeps", "it rains", "bread is cheap"]
model = tinyct.train("simcse", texts, steps=1, out=sys.argv[1]).model
print(model.encode(texts * 20, batch_size=2).shape, model.encode("a dog").shape)
tinyct.cli.main(["info"])
"""


def test_a_copy_of_the_library_alone_trains_saves_and_encodes(tmp_path):
    done = subprocess.run([sys.executable, "-c", ALONE, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "(80, 128) (128,)" in done.stdout and "kernels is not installed" in done.stdout
