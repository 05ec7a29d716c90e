"""ERNIE (Sun et al. 2019, arXiv:1904.09223).

Half a name gives the other half away, so mask in three stages: tokens, then whole phrases, then whole
entities. Every other step is on dialogue, where a role, query or response, takes the place of the segment,
and [CLS] says whether a turn was swapped for a random one.

    loss = CE(masked tokens)  +  on dialogue, CE(real or fake)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import warn
from tinyct.io.corpus import SENTENCE
from tinyct.nn.batch import Batch, join
from tinyct.nn.layers import Embedding
from tinyct.objectives.base import Context
from tinyct.objectives.bert import MaskedModel
from tinyct.objectives.pretraining import Sample
from tinyct.text.masking import Random
from tinyct.text.windows import Window, Windows

STAGES = ["token", "phrase", "entity"]


class Knowledge(MaskedModel):
    """Knowledge masking; and a vector added to each token for its sample's `more`, where that is not 0."""

    parts = 3

    def setup(self, context: Context, kinds: int = 0) -> None:
        super().setup(context)
        self.added = Embedding(kinds + 1, self.config.token_width, context.init)
        corpus = self.corpus
        for field, given, source in (
            ("phrase", corpus.has_phrases, "collocations"),
            ("entity", corpus.has_entities, "runs of capitalised words"),
        ):
            if not given:
                found = any(part[field].any() for _, part in corpus.parts())
                more = "" if found else "; there are none, so whole words are masked"
                warn(f"no {field} spans were given, so {source} stand in{more}")

    def knowledge(self, window: Window, stage: str, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(np.concatenate(window.pair(rng)))
        if stage == "token":
            return self.masked(tokens, segments, self.masker.single_tokens(tokens, rng), rng)
        return self.masked(tokens, segments, self.masker.whole_words(tokens, rng, stage), rng)

    def run(self, packed: Batch, batch: list[Sample]) -> Tensor:
        """Kind 0 adds nothing, and so it is the model that is saved."""
        kinds = join([np.broadcast_to(0 if s.more is None else s.more, len(s.ids)) for s in batch])
        inputs = self.encoder.transformer.tokens(packed.ids) + self.added(kinds) * (kinds > 0)[:, None]
        return self.encoder.transformer(packed, self.encoder.dtype, inputs=inputs)


@dataclass(eq=False)
class ERNIE(Knowledge):
    """Mask tokens, then phrases, then entities, and model dialogue; needs a corpus."""

    dialogues: str | None = None  # a file of them, besides any in the data

    def more_data(self) -> dict[str, Any]:
        return {"dialogues": self.dialogues}

    def setup(self, context: Context, kinds: int = 2) -> None:
        super().setup(context, kinds)
        self.modes = STAGES.copy()
        if len(context.examples[0].of.dialogues):
            self.modes.append("dialogue")
            self.heads["fake"] = self.classifier(context, 2)
        else:
            warn("there are no dialogues, so the dialogue task is left out: give --set dialogues=FILE")

    def at_step(self, step: int, steps: int) -> None:
        stage = STAGES[min(3 * step // max(steps, 1), 2)]
        self.mode = "dialogue" if step % 2 and "fake" in self.heads else stage

    def sample(self, window: Window, rng: Random) -> Sample:
        if self.mode != "dialogue":
            return self.knowledge(window, self.mode, rng)
        if not len(window.of.dialogues):  # held-out prose
            return self.knowledge(window, "token", rng)._replace(targets={})
        turns, fake = self.turns(window.of, rng), int(rng.integers(2))
        roles = [1 + (turn["role"][0] != turns[0]["role"][0]) for turn in turns]  # who begins is the query
        if fake:
            turns[rng.integers(len(turns))] = self.turns(window.of, rng)[-1]
        tokens, _ = self.add_special_tokens(*turns)
        starts = np.flatnonzero(tokens["opens"] >= SENTENCE)
        role = np.array(roles)[np.maximum(starts.searchsorted(range(len(tokens)), "right") - 1, 0)]
        chosen = self.masker.single_tokens(tokens, rng)
        return self.masked(tokens, np.zeros(len(tokens)), chosen, rng, fake=fake)._replace(more=role)

    def turns(self, windows: Windows, rng: Random) -> list[np.ndarray]:
        """Three sentences in a row of some dialogue, across a change of speaker: QRQ, QRR or QQR."""
        tokens = windows[rng.choice(windows.dialogues)].around(0, 4096)
        sentences = np.split(tokens, np.flatnonzero(tokens["opens"][1:] >= SENTENCE) + 1)
        changes = np.flatnonzero(np.diff([sentence["role"][0] for sentence in sentences]))
        first = max(min(rng.choice(changes) - rng.integers(2), len(sentences) - 3), 0) if len(changes) else 0
        room = self.room(self.encoder.tokenizer, self.tokenize.max_length) // 3
        return [sentence[:room] for sentence in sentences[first : first + 3]]
