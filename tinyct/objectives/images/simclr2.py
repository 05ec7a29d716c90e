"""SimCLR v2 (Chen et al. 2020, arXiv:2006.10029): three tasks, one after the other.

Pretrain as SimCLR, with a head of three layers and a queue of further negatives. Fine-tune on a few labels,
from the head's first layer. Then distil: on images without labels, teach a student its soft labels.

    pretrain = NT-Xent + MoCo's loss against the queue
    distil = -T² sum softmax(teacher / T) log softmax(student / T)

The paper adds the queue to NT-Xent's negatives. Here it has a loss of its own: see `pretraining_loss`.
The paper's ResNet has selective kernels. Here they are `--set selective=true`, since they are slow.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.layers import cross_entropy, embedding
from tinyct.errors import TinyctError
from tinyct.losses import nt_xent
from tinyct.losses.distillation import distillation
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.nn.convolution import ProjectionHead
from tinyct.objectives.base import Context, Defaults, by_view
from tinyct.objectives.images import base
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, head_widths
from tinyct.objectives.images.moco import Queue, queue_loss
from tinyct.objectives.images.momentum import Projected, Target, momentum_for
from tinyct.objectives.labels import classes

TASKS = "pretrain", "finetune", "distil"


@dataclass(eq=False)
class SimCLR2(ImageObjective):
    """SimCLR with a deeper head and a memory; then fine-tuning on labelled images, and distillation."""

    temperature: float | None = None  # 0.2 in pretraining, and 1 in distillation
    head: int = 3
    dimensions: int = 128
    task: str = "pretrain"
    queue_: int | None = None  # 65,536, or if that is less, a tenth of the images
    momentum: float | None = None
    teacher_: str | None = None  # the folder of a fine-tuned model
    alpha: float = 1.0  # the teacher's share of the loss; the rest is the labels'

    def setup(self, context: Context) -> None:
        super().setup(context)
        widths = head_widths(self.encoder.widths[-1], self.head, self.dimensions)
        if self.task == "pretrain":
            self.setup_pretraining(context, widths)
        else:
            self.setup_classifier(context)

    def setup_pretraining(self, context: Context, widths: list[int]) -> None:
        if self.head < 2:
            raise TinyctError("SimCLR2's head has at least two layers, of which the model keeps the first")
        self.first: Any = self.encoder.first_layer(context.init)
        rest = ProjectionHead(widths[1:], context.init, self.encoder.config.norm, norm_last=True)
        self.online = Projected(self.encoder, self.first, rest)
        size = min(65536, len(context.examples) // 10) if self.queue_ is None else self.queue_
        self.queue = Queue(size, self.dimensions)
        self.target = Target(self.online) if size else None

    def setup_classifier(self, context: Context) -> None:
        if self.task == "distil":
            self.teacher = load_teacher(self.teacher_ or "", self.encoder)
            labels = self.teacher.labels
            if labels != self.encoder.labels:  # the student's logits must be in the teacher's order
                self.encoder.heads.pop("classifier", None)
        else:
            labels = list(classes(context.examples))
        self.first = self.encoder.heads.get("first")
        self.classifier = self.encoder.classifier(labels, context.init)
        self.classes = {label: n for n, label in enumerate(self.encoder.labels)}
        unknown = {example.label for example in context.examples} - {"", *labels}
        if self.alpha < 1 and unknown:
            raise TinyctError(f"the teacher does not know the label {min(unknown)!r}")

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        if self.task == "pretrain":
            x = self.views(batch, 2)
            z1, z2 = by_view(self.online(x, self.batch_stats), len(batch))
            return (z1, z2) if self.target is None else (z1, z2, self.target(x[: len(batch)]))
        x = self.views(batch, 1)
        logits = self.encoder.logits(x, self.batch_stats)
        if self.task == "finetune":
            return (logits,)
        with no_grad():
            return logits, self.teacher.logits(x)  # by its running statistics

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        if self.task == "pretrain":
            return self.pretraining_loss(embeddings, batch)
        logits = embeddings[0]
        targets = np.array([self.classes.get(item.label, -1) for item in batch])
        labelled = np.flatnonzero(targets >= 0)
        from_labels = cross_entropy(embedding(logits, ids=labelled), targets=targets[labelled])
        if self.task == "finetune":
            return from_labels
        temperature = 1.0 if self.temperature is None else self.temperature
        return distillation(logits, embeddings[1], temperature) * self.alpha + from_labels * (1 - self.alpha)

    def pretraining_loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        z1, z2 = embeddings[:2]
        temperature = 0.2 if self.temperature is None else self.temperature
        # The queue's positive is the average network's too. Otherwise it pays just to drift away from it.
        self.keys = embeddings[-1].data
        from_queue = queue_loss(z2, Tensor(self.keys), self.queue.contents(), temperature)
        return nt_xent(z1, z2, temperature, groups=duplicate_images(batch)) + from_queue

    def at_step(self, step: int, steps: int) -> None:
        self.m = momentum_for(self.momentum, 0.999, steps)

    def after_step(self, step: int) -> None:
        super().after_step(step)
        if self.task == "pretrain" and self.target is not None:
            self.target.update_ema(self.online, self.m)
            self.queue.push(self.keys)

    def accepts(self) -> tuple[str, ...]:
        has_its_teacher = (self.task == "distil") == bool(self.teacher_)
        if not (self.task in TASKS and has_its_teacher and 0 <= self.alpha <= 1):
            raise TinyctError("task is pretrain, finetune, or distil with a teacher and an alpha from 0 to 1")
        return ("labelled image",) if self.task == "finetune" else self.layouts

    def get_defaults(self) -> Defaults:
        defaults = super().get_defaults()
        return defaults._replace(batch_size=64, lr=1e-3) if self.task == "finetune" else defaults

    def evaluator_name(self) -> str:
        return "probe" if self.task == "pretrain" else "image classifier"

    def augmentations(self) -> list[Any]:
        """Return the augmentations. A classifier's views are only cropped and flipped."""
        stages = super().augmentations()
        return stages[:2] if self.task != "pretrain" and self.augment is base.SIMCLR_VIEWS else stages


def load_teacher(folder: str, student: ImageEncoder) -> ImageEncoder:
    teacher = Encoder.load(folder)
    if not isinstance(teacher, ImageEncoder) or "classifier" not in teacher.heads:
        raise TinyctError(f"{folder} does not classify images: fine-tune it with task=finetune")
    size = teacher.config.image_size
    if size != student.config.image_size:
        raise TinyctError(f"the teacher reads images of size {size}: give the student that image_size")
    for parameter in teacher.parameters():
        parameter.requires_grad = False
    return teacher
