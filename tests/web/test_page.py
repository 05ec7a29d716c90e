"""The page that `make web` builds, driven in Chromium. CHROMIUM names a browser that is not on PATH."""

import functools
import http.server
import os
import re
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tinyct
from tinyct.objectives import OBJECTIVES

TESTS = Path(__file__).parents[1]
MARKUP = '<img src="x" onerror="document.title = 1"> the kettle boils'
expect.set_options(timeout=120_000)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    """The page is served from a subfolder, as it may be anywhere."""
    handler = functools.partial(Quiet, directory=TESTS.parent / "examples")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/web/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, site):
    """At a phone's width. It may ask for nothing outside its own folder."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        page = context.new_page()
        page.goto(site)
        yield page
        assert any(url.endswith(".whl") for url in asked)
        assert all(url.startswith((site, "blob:", "data:")) for url in asked), asked


def numbers(page, name):
    return [float(x) for x in re.findall(r"-?\d+\.\d+", page.inner_text(name))]


def test_train_stop_search_and_download(page, tmp_path):
    page.fill("#sentences", MARKUP)
    page.click("#sample")
    expect(page.locator("#sentences")).to_have_value(re.compile("kettle boils\nThe cat"))
    page.fill("#steps", "100")
    page.press("#steps", "Enter")
    pressed = time.perf_counter()
    expect(page.locator("#loss")).to_contain_text("at step")
    print(f"The first loss showed after {time.perf_counter() - pressed:.1f} s.")
    (crowded,) = numbers(page, "#cosine")
    expect(page.locator("#loss")).to_contain_text(re.compile(r"at step [1-9]\d "))
    page.keyboard.press("Enter")  # Stop has the focus
    expect(page.locator("#status")).to_contain_text(re.compile(r"Stopped after step \d\d\."))
    expect(page.locator("#train")).to_be_focused()
    loss, first_loss = numbers(page, "#loss")
    assert loss < first_loss / 2 and numbers(page, "#cosine")[0] < crowded - 0.2

    query = MARKUP.replace("the ", "a ")
    page.fill("#query", query)
    page.press("#query", "Enter")
    expect(page.locator("#hits li").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    with page.expect_download() as download:
        page.click("#download")
    shutil.unpack_archive(download.value.path(), tmp_path, "zip")
    model = tinyct.Encoder.load(tmp_path / "tinyct-encoder")
    texts, scores = zip(*(hit[:-1].rsplit(" (", 1) for hit in page.locator("#hits li").all_text_contents()))
    natively = model.similarity(model.encode(query), model.encode(texts))[0]
    np.testing.assert_allclose(natively, np.array(scores, float), atol=0.0051)


def test_a_mistake_is_named_and_each_objective_and_temperature_trains_anew(page):
    for text, cause in (
        ("one line", "give 2 to 500 different sentences"),
        ("a" * 100_001, "100,000 characters"),
    ):
        page.fill("#sentences", text)
        page.click("#train")
        expect(page.locator("#error")).to_contain_text(cause)
        expect(page.locator("#download")).to_be_disabled()
    page.fill("#sentences", "the dog runs home\n猫が寝ている\nbread and milk")
    page.fill("#steps", "1")
    losses = set()
    for objective, temperature in ("instance", "1"), ("simcse", "1"), ("consert", "1"), ("consert", "0.2"):
        page.select_option("#objective", objective)
        page.fill("#temperature", temperature)
        page.click("#train")
        expect(page.locator("#status")).to_contain_text("Done after step 1.")
        losses.add(numbers(page, "#loss")[0])
    assert len(losses) == 4 and page.inner_text("#error") == ""


ONE_STEP_OF_EACH = """
import json, warnings
from tinyct.objectives import OBJECTIVES
warnings.simplefilter("ignore", TinyctWarning)
found = {}
for name in OBJECTIVES:
    small = {"width": 4} if name in IMAGE_OBJECTIVES else {"max_length": 24}
    small |= {"model": tiny_encoder()} if name == "distill" else {}
    try:
        found[name] = train(name, data_for(name), steps=1, batch_size=2, **small)[-1]["loss"]
    except Exception as error:
        found[name] = repr(error)
"""
IN_A_WORKER = """async ([site, code]) => {
    const { startPython } = await import(site + "python.js");
    return (await startPython()).runPython(code).toJs({ dict_converter: Object.fromEntries });
}"""


def test_every_objective_takes_a_step_under_pyodide_with_the_native_loss(page, site):
    expect(page.locator("#status")).to_have_text("Ready.")
    code = (TESTS / "helpers.py").read_text(encoding="utf-8") + ONE_STEP_OF_EACH
    found = page.workers[0].evaluate(IN_A_WORKER, [site, code + "found"])
    native = {}
    exec(code, native)
    assert found.keys() == OBJECTIVES.keys()
    assert not [loss for loss in found.values() if isinstance(loss, str)]
    assert found == pytest.approx(native["found"], rel=1e-3, abs=1e-4)
