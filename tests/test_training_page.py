"""The Python behind the training page, run natively: a search finds its subject."""

import re
import runpy
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "examples" / "web"
SAMPLE = (FOLDER / "sample.txt").read_text(encoding="utf-8")
SUBJECTS = {
    "a cat is sleeping": "cat",
    "the dog": "dog",
    "is it a horse": "horse",
    "where is the cow": "cow",
    "birds": "birds",
    "it is a fish": "fish",
    "the rain is heavy": "rain",
    "a strong wind": "wind",
    "is there snow": "snow",
    "a storm": "storm",
    "the sun is out": "sun",
    "it is a train": "train",
    "I missed the bus": "bus",
    "a plane is late": "plane",
    "on a boat": "boat",
    "my bicycle is broken": "bicycle",
    "a car": "car",
    "the bread is fresh": "bread",
    "a bowl of soup": "soup",
    "a cup of coffee is hot": "coffee|tea",
    "is the rice ready": "rice",
    "a cake": "cake",
    "there is a pizza": "pizza",
}


def trained_with_the_pages_defaults(text):
    steps = re.search(r'id="steps" type="number" value="(\d+)"', (FOLDER / "index.html").read_text("utf-8"))
    run = runpy.run_path(str(FOLDER / "trainer.py"))["Run"](text)
    run.train("crops", 0.1, int(steps[1]), lambda reply: None, lambda: True)
    return lambda query: run.search(query, lambda reply: None)["hits"][0][1].lower()


def test_a_phrase_about_the_sample_finds_its_subject():
    first_hit = trained_with_the_pages_defaults(SAMPLE)
    assert not [query for query, subject in SUBJECTS.items() if not re.search(subject, first_hit(query))]


def test_a_single_word_finds_a_line_that_has_it_and_not_a_lone_emoji():
    lines = SAMPLE.lower().splitlines()[:19]
    first_hit = trained_with_the_pages_defaults("\n".join([*lines, "😀"]))
    assert not [word for word in re.findall(r"\w+", " ".join(lines)) if word not in first_hit(word)]
    assert first_hit("😀") == "😀"
