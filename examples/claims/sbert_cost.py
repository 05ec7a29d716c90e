"""Sentence-BERT: encoding each text once is far cheaper than reading every pair, and nearly as good.

One checkpoint is fine-tuned twice on the same pairs: as a bi-encoder, and as a cross-encoder. For the cost,
twenty questions each search the candidate answers of all twenty. For the quality, every question ranks its
own candidates. The claims are refuted if the bi-encoder is not ten times as fast, or loses five points of
nDCG@10.

`train` and `pairs` have a question, a sentence and a label of 1 or 0 in each row, as WikiQA's train and dev
sets do: bench/README.md says where to get them. The model is downloaded, which needs the extra `hub`.
"""

import time

import numpy as np

import claim
import on_sentences
import tinyct
from tinyct.io.reader import Source, read_examples
from verdict import Claim, Gap

ARMS = {"cross-encoder": "classify", "bi-encoder": "sbert-regress", "random order": None}
CHANCES = {}
POSITIVE_CONTROL = Gap("nDCG@10", "cross-encoder", "random order", 5)
CLAIMS = [
    Claim(
        "Encoding each text once is far cheaper, on WikiQA",
        [Gap("Seconds", "cross-encoder", "bi-encoder", 10, is_ratio=True)],
        POSITIVE_CONTROL,
        is_demonstration=True,
    ),
    Claim(
        "A bi-encoder is nearly as good as a cross-encoder",
        [Gap("nDCG@10", "bi-encoder", "cross-encoder", -5)],
        POSITIVE_CONTROL,
    ),
]


def ndcg(scores, relevant):
    discounts = 1 / np.log2(np.arange(len(scores)) + 2)[:10]
    found = np.array(relevant)[np.argsort(-scores)[:10]] @ discounts
    ideal = -np.sort(-np.array(relevant))[:10] @ discounts
    return 100 * found / ideal


def scorer(options, objective, seed):
    """Return a function that scores each of some questions with each of some sentences."""
    if objective is None:
        rng = np.random.default_rng(seed)
        return lambda questions, sentences: rng.random((len(questions), len(sentences)))
    rows = [(a, b, int(label)) for a, b, label in read_examples(Source(options.train), ["scored pair"])]
    settings = {"model": options.model, "batch_size": 32, "max_length": 64, "lr": 3e-4, "freeze": 0}
    model = claim.train(options, objective, rows, seed, 270, **settings).model
    if objective == "sbert-regress":
        return lambda questions, sentences: model.similarity(model.encode(questions), model.encode(sentences))

    def read_pairs(questions, sentences):
        logits = tinyct.CrossEncoder(model).logits([(a, b) for a in questions for b in sentences])
        return (logits[:, 1] - logits[:, 0]).reshape(len(questions), len(sentences))

    return read_pairs


def run(options, objective, seed):
    score = scorer(options, objective, seed)
    candidates = {}  # for each question, its sentences and their labels
    for question, sentence, label in read_examples(Source(options.pairs), ["scored pair"]):
        candidates.setdefault(question, {})[sentence] = label
    quality = [ndcg(score([question], [*own])[0], [*own.values()]) for question, own in candidates.items()]

    questions = [*candidates][:20]
    sentences = [sentence for question in questions for sentence in candidates[question]]
    start = time.process_time()
    score(questions, sentences)
    return {"Seconds": time.process_time() - start, "nDCG@10": np.mean(quality)}


if __name__ == "__main__":
    options = claim.start(__doc__, train=None, pairs=None, model=on_sentences.FLAGS["model"])
    claim.compare(options, run, ARMS, CLAIMS, CHANCES)
