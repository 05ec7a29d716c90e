"""NT-Xent, a masked language model's step and a large batch, in tinyct and in PyTorch.

Each job imports its own library only, so that its process's memory is its own.
"""

import numpy as np

from encoder_jobs import load_tinyct

WIDTH, TEMPERATURE = 128, 0.1


def views(rows: int) -> list[np.ndarray]:
    a, noise = np.random.default_rng(0).standard_normal((2, rows // 2, WIDTH), np.float32)
    return [a, a + noise]


def tinyct_nt_xent(rows: int, threads: int):
    from tinyct import Tensor, backend, losses

    arrays = views(rows)

    def run():
        a, b = (Tensor(x, requires_grad=True) for x in arrays)
        with backend.threads(threads):
            loss = losses.nt_xent(a, b, TEMPERATURE)
            loss.backward()
        return np.append(a.grad[0] * rows, loss.item())

    return run


def torch_nt_xent(rows: int, threads: int):
    import torch
    from torch.nn import functional

    torch.set_num_threads(threads)
    arrays, targets = views(rows), torch.arange(rows).roll(rows // 2)

    def run():
        a, b = (torch.from_numpy(x).requires_grad_() for x in arrays)
        x = functional.normalize(torch.cat([a, b]))
        logits = x / TEMPERATURE @ x.T
        with torch.no_grad():  # these get no gradient anyway, and autograd would copy the matrix to say so
            logits.fill_diagonal_(-torch.inf)
        loss = functional.cross_entropy(logits, targets)
        loss.backward()
        return np.append(a.grad[0].numpy() * rows, loss.item())

    return run


def masked_batch(model: str, texts: list[str], count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Ids and labels, (count, length). Every sequence is full, so padding costs PyTorch nothing."""
    from tinyct import Tokenizer

    tokenizer = Tokenizer.load(model)
    ids = np.array([tokenizer.encode(" ".join(texts[n::count]), length) for n in range(count)])
    chosen = np.random.default_rng(0).random(ids.shape) < 0.15
    return np.where(chosen, tokenizer.mask_id, ids), np.where(chosen, ids, -100)


def tinyct_mlm(model: str, ids: np.ndarray, labels: np.ndarray, threads: int):
    """The trainer's own step, on a given batch. The output is its loss before training, without dropout."""
    from tinyct import backend, no_grad
    from tinyct.nn import normal
    from tinyct.objectives.base import Context
    from tinyct.objectives.pretraining.base import Sample, at
    from tinyct.objectives.pretraining.roberta import RoBERTa
    from tinyct.text.tokenizer.truncation import TruncatingTokenizer
    from tinyct.training.trainer import TrainConfig, Trainer

    encoder, objective = load_tinyct(model, threads), RoBERTa()  # the masked language model alone
    encoder.heads = {"mlm": encoder.heads["mlm"]}
    samples = [Sample(x, 0 * x, {"mlm": at(y >= 0, y)}) for x, y in zip(ids, labels)]
    objective.setup(
        Context(encoder, TruncatingTokenizer(encoder.tokenizer, ids.shape[1]), normal(0), samples)
    )
    objective.sample = lambda sample, _: sample
    with no_grad():
        output = objective.loss(objective.embed(samples), samples).item()
    trainer = Trainer(objective, samples, TrainConfig(10**6, len(samples), 3e-5))

    def run():
        with backend.threads(threads):
            trainer.step()
        return output

    return run


def torch_mlm(model: str, ids: np.ndarray, labels: np.ndarray, threads: int):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    network = transformers.AutoModelForMaskedLM.from_pretrained(model)
    optimizer = torch.optim.AdamW(network.parameters(), 3e-5, weight_decay=0, fused=True)
    batch = {"input_ids": torch.from_numpy(ids), "labels": torch.from_numpy(labels)}
    with torch.no_grad():
        output = network(**batch).loss.item()
    network.train()

    def run():
        network(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return output

    return run


def tinyct_batch(model: str, texts: list[str], batch_size: int, steps: int, threads: int):
    """`tinyct.train` as a user calls it. The training is the set-up, and only its memory is wanted."""
    import tinyct

    encoder = load_tinyct(model, threads)
    history = tinyct.train("simcse", texts, model=encoder, batch_size=batch_size, steps=steps)
    return lambda: history[-1]["loss"]
