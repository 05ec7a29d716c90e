"""The page that `make web` builds, in Chromium and Firefox. CHROMIUM and FIREFOX may give their paths."""

import base64
import functools
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tinyct
from tinyct.objectives import OBJECTIVES

TESTS = Path(__file__).parents[1]
MARKUP = '<img src="x" onerror="document.title = 1"> the kettle boils'
AS_BASE64 = """async () => {
    const reader = new FileReader();
    reader.readAsDataURL(await (await fetch(links[0])).blob());
    return new Promise((resolve) => (reader.onload = () => resolve(reader.result)));
}"""
expect.set_options(timeout=120_000)


MISSING = set()  # the endings of the paths for which the server answers 404


class Quiet(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(404) if self.path.endswith(tuple(MISSING)) else super().send_head()

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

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


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    name = request.param
    path = os.environ.get(name.upper()) or shutil.which(name) or shutil.which(f"{name}-esr")
    assert path, f"install {name}, or name it in {name.upper()}"
    with sync_playwright() as playwright:
        if name == "chromium":
            yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        else:  # this channel drives an ordinary Firefox, by WebDriver BiDi
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")


@pytest.fixture
def blank(browser, site):
    """At a phone's size. It may ask for nothing outside its own folder."""
    with browser.new_context(viewport={"width": 390, "height": 720}) as context:
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        yield context.new_page()
        MISSING.clear()
        assert asked and all(url.startswith((site, "blob:", "data:")) for url in asked), asked


@pytest.fixture
def page(blank, site):
    blank.goto(site)
    return blank


def only_in_chromium(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("it tests the Python, which is the same in every browser")


def train(page, text, steps):
    page.fill("#sentences", text)
    page.fill("#steps", str(steps))
    page.click("#train")
    expect(page.locator("#status")).to_contain_text(f"Done after step {steps}.")


def search(page, query):
    page.fill("#query", query)
    page.press("#query", "Enter")
    expect(page.locator("#status")).to_have_text("Searched.")
    return page.locator("#hits li").all_text_contents()


def blue_pixels(page, canvas):
    count = """(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((_, n) => n % 4 === 2 && data[n] > 150 && data[n - 2] < 50).length;
    }"""
    return page.eval_on_selector(canvas, count)


def numbers(page, name):
    return [float(x) for x in re.findall(r"-?\d+\.\d+", page.inner_text(name))]


def test_train_stop_search_and_download(page, tmp_path):
    page.fill("#sentences", MARKUP)
    page.click("#sample")
    expect(page.locator("#sentences")).to_have_value(re.compile("kettle boils\nThe cat"))
    page.press("#steps", "Enter")
    expect(page.locator("#loss")).to_contain_text(re.compile(r"at step [3-9]\d "))
    page.keyboard.press("Enter")  # Stop has the focus
    expect(page.locator("#status")).to_contain_text(re.compile(r"Stopped after step \d\d\."))
    expect(page.locator("#train")).to_be_focused()
    loss, first_loss = numbers(page, "#loss")
    assert loss < first_loss and page.locator("#shown li").count() == 12
    page.screenshot(path=tmp_path / "page.png", full_page=True)

    assert search(page, "zebra") == [] and "none of these words" in page.inner_text("#unknown")
    hits = search(page, "kettle boils img src zebra")
    assert MARKUP in hits[0] and page.inner_text("#unknown").endswith("left out: zebra")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    # The link's own click is caught, since not every browser's driver reports a download.
    page.evaluate(
        "() => { links = []; HTMLAnchorElement.prototype.click = function () { links.push(this.href) } }"
    )
    page.dblclick("#download")
    expect(page.locator("#status")).to_have_text("Downloaded.")
    assert page.evaluate("links.length") == 1
    encoded = page.evaluate(AS_BASE64)
    (tmp_path / "model.zip").write_bytes(base64.b64decode(encoded.split(",")[1]))
    shutil.unpack_archive(tmp_path / "model.zip", tmp_path)
    model = tinyct.Encoder.load(tmp_path / "tinyct-encoder")
    texts, scores = zip(*(hit[:-1].rsplit(" (", 1) for hit in hits))
    natively = model.similarity(model.encode("kettle boils img src"), model.encode(texts))[0]
    np.testing.assert_allclose(natively, np.array(scores, float), atol=0.0051)


def test_the_pictures_the_hits_and_the_model_are_of_one_run(page):
    first = "the dog runs home\nbread and milk\n" + "long " * 30
    train(page, first, 1)
    assert "cut 1 of the 3 sentences to 24 tokens" in page.inner_text("#status")
    assert blue_pixels(page, "#curve") > 0 and len(search(page, "dog")) == 3

    page.fill("#sentences", "one line")  # it is refused, so the first run stays whole
    page.click("#train")
    expect(page.locator("#error")).to_contain_text("give 2 to 500")
    box = page.locator("#error").bounding_box()
    assert box["y"] >= 0 and box["y"] + box["height"] <= 720
    assert "on 3 sentences. That was your earlier text" in page.inner_text("#whose")
    assert blue_pixels(page, "#curve") > 0 and page.locator("#hits li").count() == 3

    page.fill("#sentences", "a cat\na cow")
    page.evaluate("() => { for (const id of ['train', 'stop']) document.getElementById(id).click() }")
    expect(page.locator("#status")).to_have_text("Stopped after step 0.")
    assert page.inner_text("#whose").endswith("took 0 steps on 2 sentences.")
    assert blue_pixels(page, "#curve") == page.locator("#hits li").count() == 0
    assert page.text_content("#loss") == ""

    page.reload()
    expect(page.locator("#sentences")).to_have_value("a cat\na cow")


def test_a_long_search_shows_its_work_and_lets_no_run_start(browser, page):
    only_in_chromium(browser)
    train(page, "\n".join(f"sentence {n} " + "word " * 20 for n in range(200)), 1)
    page.fill("#query", "sentence")
    page.press("#query", "Enter")
    expect(page.locator("#status")).to_contain_text("Encoding the sentences")
    assert page.locator("#train").is_disabled()
    expect(page.locator("#hits li")).to_have_count(5)


@pytest.mark.parametrize("ending", [".wasm", "python_stdlib.zip", ".whl", "wheels.json", "trainer.py"])
def test_a_missing_file_is_named(blank, site, ending):
    MISSING.update([ending, "sample.txt"])
    blank.goto(site)
    expect(blank.locator("#error")).to_contain_text(re.compile(f"answered 404 for .*{ending}"))
    blank.click("#sample")
    expect(blank.locator("#error")).to_contain_text("404 for sample.txt")
    assert blank.input_value("#sentences") == ""


def test_a_mistake_is_named_and_each_objective_and_temperature_trains_anew(browser, page):
    only_in_chromium(browser)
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
WITHOUT_PYTEST = "import sys, unittest.mock\nsys.modules['pytest'] = unittest.mock.MagicMock()\n"
IN_A_WORKER = """async ([site, code]) => {
    const { startPython } = await import(site + "python.js");
    return (await startPython()).runPython(code).toJs({ dict_converter: Object.fromEntries });
}"""


def test_every_objective_takes_a_step_under_pyodide_with_the_native_loss(browser, page, site):
    only_in_chromium(browser)
    expect(page.locator("#status")).to_have_text("Ready.")
    code = (TESTS / "helpers.py").read_text(encoding="utf-8") + ONE_STEP_OF_EACH
    found = page.workers[0].evaluate(IN_A_WORKER, [site, WITHOUT_PYTEST + code + "found"])
    native = {}
    exec(code, native)
    assert found.keys() == OBJECTIVES.keys()
    assert not [loss for loss in found.values() if isinstance(loss, str)]
    assert found == pytest.approx(native["found"], rel=1e-3, abs=1e-4)
