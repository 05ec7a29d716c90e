"""A pretrained image model on a part of CIFAR-10, against transformers: python bench/image_probe.py DATA

Both scale and crop within the timed work. First their speed is compared on a few images. Then tinyct, and
transformers at its best batch size, each encode the whole part once, and the same probe scores both.
"""

import argparse
import os
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from harness import Workers, agreement, print_table, processor


def tinyct_encode(name: str, images: np.ndarray, threads: int):
    import tinyct

    model = tinyct.Encoder.load(name, threads=threads)
    return lambda: model.encode(images)


def torch_encode(name: str, images: np.ndarray, threads: int, batch_size: int):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    model = transformers.AutoModel.from_pretrained(name)
    model.to(memory_format=torch.channels_last)  # oneDNN's own layout
    prepare = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")

    @torch.inference_mode()
    def vectors(batch: np.ndarray) -> np.ndarray:
        states = model(**prepare(list(batch), return_tensors="pt")).last_hidden_state
        return (states.mean((2, 3)) if states.ndim == 4 else states[:, 0].clone()).numpy()

    return lambda: np.concatenate(
        [vectors(images[n : n + batch_size]) for n in range(0, len(images), batch_size)]
    )


def sample(path: Path, count: int) -> tuple[np.ndarray, list[int]]:
    with np.load(path) as arrays:
        images, labels = arrays["images"], arrays["labels"]
    rows = np.random.default_rng(0).permutation(len(images))[:count]
    return images[rows], labels[rows].tolist()


def compare_speed(options: argparse.Namespace, images: np.ndarray) -> int:
    """Returns transformers' best batch size."""
    shared = options.model, images, options.threads
    sizes = {f"transformers, batch {size}": size for size in options.batch_sizes}
    jobs = {"tinyct": partial(tinyct_encode, *shared)}
    jobs |= {name: partial(torch_encode, *shared, size) for name, size in sizes.items()}
    with Workers(list(jobs), pause=0.3) as workers:
        results = workers.compare(jobs, options.rounds, warm=0)
    gap = agreement(results, 1e-3)
    ours = results["tinyct"]
    print(f"{options.model} on {len(images)} images; the vectors differ by {gap:.0e}\n")
    print_table(
        ["Library", "Time", "Images a second", "Ratio to tinyct's time", "Peak MiB"],
        (
            [name, x, f"{len(images) / x.median:.2f}", f"{x.median / ours.median:.2f}", x.memory // 2**20]
            for name, x in results.items()
        ),
    )
    return sizes[min(sizes, key=lambda name: results[name].median)]


def compare_probes(options: argparse.Namespace, train: tuple, test: tuple, batch_size: int) -> None:
    from tinyct import tasks

    shared = options.model, np.concatenate([train[0], test[0]]), options.threads
    jobs = {
        "tinyct": partial(tinyct_encode, *shared),
        "transformers": partial(torch_encode, *shared, batch_size),
    }
    results, rows = {}, []
    for name, job in jobs.items():
        start = time.perf_counter()
        with Workers([name]) as workers:
            results |= workers.compare({name: job}, rounds=0, warm=0)
        seconds = time.perf_counter() - start
        known, unknown = np.split(results[name].output, [len(train[0])])
        scores = tasks.probe(known, train[1], unknown, test[1])
        rows.append([name, f"{scores['linear']:.1f}", f"{scores['knn']:.1f}", f"{seconds:.0f}"])
    gap = agreement(results, 1e-3)
    print(f"{len(train[0]):,} training and {len(test[0]):,} test images; the vectors differ by {gap:.0e}\n")
    print_table(["Vectors of", "linear", "knn", "Seconds, with the start of the process"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cifar10/")
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--train", type=int, default=240, help="images; 0 for no probe")
    parser.add_argument("--test", type=int, default=200)
    parser.add_argument("--timed", type=int, default=16, help="of the test images")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    test = sample(options.data / "cifar10/test.npz", options.test)
    print(f"{processor()}, {options.threads} threads, float32; transformers {version('transformers')}")
    best = compare_speed(options, test[0][: options.timed])
    if options.train:
        compare_probes(options, sample(options.data / "cifar10/train.npz", options.train), test, best)


if __name__ == "__main__":
    main()
