"""Sentence-BERT: encoding each text once is far cheaper than reading every pair, and nearly as good.

Twenty questions each search the candidate answers of all twenty. A seed draws the questions. The claim is
refuted if the vectors are not ten times as fast as a cross-encoder of the same size, or lose five points of
nDCG@10 to it.

`pairs` has a question, a sentence and a label of 1 or 0 in each row, as WikiQA does: docs/results.md says
where to get it. The two models are downloaded, which needs the extra `hub`.
"""

import time

import numpy as np

import claim
import tinyct
from claim import Gap
from tinyct.io.reader import Source, read_examples

MODELS = {"model": "sentence-transformers/all-MiniLM-L6-v2", "ranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}
ARMS = {"Cross-encoder": True, "Vectors": False}
GAPS = [
    Gap("Seconds", "Cross-encoder", "Vectors", 10, times=True),
    Gap("nDCG@10", "Vectors", "Cross-encoder", -5),
]


def ndcg(scores, relevant):
    """Both (questions, sentences)."""
    discounts = 1 / np.log2(np.arange(scores.shape[1]) + 2)[:10]
    found = np.take_along_axis(relevant, np.argsort(-scores)[:, :10], axis=1) @ discounts
    ideal = -np.sort(-relevant)[:, :10] @ discounts
    return 100 * np.mean(found / ideal)


def run(options, reads_pairs, seed):
    rows = list(read_examples(Source(options.pairs), ["scored pair"]))
    answers = {(question, sentence) for question, sentence, label in rows if label > 0}
    questions = (
        np.random.default_rng(seed).permutation(sorted({question for question, _ in answers}))[:20].tolist()
    )
    sentences = sorted({sentence for question, sentence, _ in rows if question in questions})
    pairs = [(question, sentence) for question in questions for sentence in sentences]

    model = tinyct.CrossEncoder.load(options.ranker) if reads_pairs else tinyct.Encoder.load(options.model)

    def score(questions):
        if not reads_pairs:
            return model.similarity(model.encode(questions), model.encode(sentences))
        logits = model.predict([(question, sentence) for question in questions for sentence in sentences])
        return logits.reshape(len(questions), len(sentences), -1)[..., -1]  # of two labels, the second

    score(questions[:1])  # a warm-up
    start = time.process_time()
    scores = score(questions)
    seconds = time.process_time() - start
    relevant = np.reshape([float(pair in answers) for pair in pairs], (len(questions), -1))
    return {"Seconds": seconds, "nDCG@10": ndcg(scores, relevant)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__, pairs=None, **MODELS), run, ARMS, GAPS)
