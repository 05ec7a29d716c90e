"""SimCLR v2 (Chen et al. 2020, arXiv:2006.10029): three tasks, one after the other.

Pretrain as SimCLR, with a head of three layers and a queue of further negatives. Fine-tune on a few labels,
from the head's first layer. Then distil: on images without labels, teach a student that classifier's doubts.

    pretrain = NT-Xent + MoCo's loss against the queue
    distil = -T² sum softmax(teacher / T) log softmax(student / T)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import logsumexp
from tinyct.autograd.layers import cross_entropy, embedding
from tinyct.errors import TinyctError
from tinyct.losses.contrastive import nt_xent
from tinyct.losses.pairs import above_zero
from tinyct.models.encoder import Encoder
from tinyct.models.image_encoder import ImageEncoder
from tinyct.nn.convolution import ProjectionHead
from tinyct.nn.layers import Init
from tinyct.objectives.base import Defaults
from tinyct.objectives.framework import Framework, ImageItem, copies
from tinyct.objectives.labels import classes
from tinyct.objectives.momentum import Projected, Queue, Target, momentum_for

TASKS = "pretrain", "finetune", "distil"


@dataclass(eq=False)
class SimCLR2(Framework):
    """SimCLR with a deeper head and a memory; then fine-tuning on labelled images, and distillation."""

    task: str = "pretrain"
    head: int = 3
    queue_: int | None = None  # 65,536, or if that is less, a tenth of the images
    momentum: float | None = None
    teacher_: str | None = None  # the folder of a fine-tuned model
    alpha: float = 1.0  # the teacher's share of the loss; the rest is the labels'

    fixed = "extraction", "similarity", "loss_"

    def accepts(self) -> tuple[str, ...]:
        if (
            self.task not in TASKS
            or (self.task == "distil") != bool(self.teacher_)
            or not 0 <= self.alpha <= 1
        ):
            raise TinyctError("task is pretrain, finetune, or distil with a teacher and an alpha from 0 to 1")
        return ("labelled image",) if self.task == "finetune" else self.layouts

    def get_defaults(self) -> Defaults:
        return self.defaults._replace(batch_size=64, lr=1e-3) if self.task == "finetune" else self.defaults

    def augmentations(self) -> list[Any]:
        """A classifier's views keep their colours."""
        stages = super().augmentations()
        return stages[:2] if self.task != "pretrain" and self.augment is Framework.augment else stages

    def build(self, init: Init, examples: Sequence[Any]) -> None:
        model, width = self.encoder, self.encoder.widths[-1]
        if self.task == "pretrain":
            if self.head < 2:
                raise TinyctError(
                    "SimCLR2's head has at least two layers, of which the model keeps the first"
                )
            self.first: Any = model.first_layer(init)
            rest = ProjectionHead(
                [width] * (self.head - 1) + [self.dimensions], init, model.config.norm, norm_last=True
            )
            size = min(65536, len(examples) // 10) if self.queue_ is None else self.queue_
            self.online, self.queue = Projected(model, self.first, rest), Queue(size, self.dimensions)
            self.target = Target(self.online) if size else None
            return
        labels = self.meet_teacher() if self.teacher_ else [*classes(examples)]
        self.first, self.classifier = model.heads.get("first"), model.classifier(labels, init)
        self.classes = {label: n for n, label in enumerate(model.labels)}
        if self.alpha < 1 and (unknown := {e.label for e in examples} - {"", *labels}):
            raise TinyctError(f"the teacher does not know the label {min(unknown)!r}")

    def meet_teacher(self) -> list[str]:
        teacher = Encoder.load(self.teacher_ or "")
        if not isinstance(teacher, ImageEncoder) or "classifier" not in teacher.heads:
            raise TinyctError(f"{self.teacher_} does not classify images: fine-tune it with task=finetune")
        if teacher.config.image_size != self.encoder.config.image_size:
            raise TinyctError(
                f"the teacher reads images of side {teacher.config.image_size}: give the student that side"
            )
        for parameter in teacher.parameters():
            parameter.requires_grad = False
        if teacher.labels != self.encoder.labels:
            self.encoder.heads.pop("classifier", None)
        self.teacher = teacher
        return teacher.labels

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        if self.task == "pretrain":
            x, N = self.views(batch, 2), len(batch)
            z = self.online(x, self.batch_stats)
            return z[:N], z[N:], *([self.target(x[:N])] if self.target else [])
        x = self.views(batch, 1)
        with no_grad():
            taught = [self.teacher.logits(x)] if self.teacher_ else []  # by its running statistics
        return self.encoder.logits(x, self.batch_stats), *taught

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        if self.task == "pretrain":
            (a, b), self.keys = embeddings[:2], embeddings[-1].data
            temperature = 0.2 if self.temperature is None else self.temperature
            # The queue's positive is the average network's too. Otherwise it pays just to drift away from it.
            remembered = self.queue.loss(b, Tensor(self.keys), temperature)
            return nt_xent(a, b, temperature, groups=copies(batch)) + remembered
        targets = np.array([self.classes.get(item.label, -1) for item in batch])
        rows = np.flatnonzero(targets >= 0)
        labelled = cross_entropy(embedding(embeddings[0], ids=rows), targets=targets[rows])
        if self.task == "finetune":
            return labelled
        taught = distillation(*embeddings, temperature=1.0 if self.temperature is None else self.temperature)
        return taught * self.alpha + labelled * (1 - self.alpha)

    def at_step(self, step: int, steps: int) -> None:
        self.m = momentum_for(self.momentum, 0.999, steps)

    def after_step(self, step: int) -> None:
        super().after_step(step)
        if self.task == "pretrain" and self.target:
            self.target.update_ema(self.online, self.m)
            self.queue.push(self.keys)


def distillation(*logits: Tensor, temperature: float) -> Tensor:
    """Of a student's logits and a teacher's. The factor T² keeps the gradient's size as T changes."""
    student, teacher = (x / above_zero("temperature", temperature) for x in logits)
    wanted = (teacher - logsumexp(teacher).reshape(-1, 1)).exp().detach()
    return (logsumexp(student) - (wanted * student).sum(axis=1)).mean() * temperature**2
