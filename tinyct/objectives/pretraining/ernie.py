"""ERNIE (Sun et al. 2019, arXiv:1904.09223).

Half a name gives the other half away, so mask in three stages: tokens, then whole phrases, then whole
entities. Every other step is on dialogue, where a role, query or response, takes the place of the segment,
and [CLS] says whether a turn was swapped for a random one.

    loss = CE(masked tokens)  +  on dialogue, CE(real or fake)
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import warn
from tinyct.models.heads import TaskVectors, keep_head
from tinyct.nn.batch import join
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, pack
from tinyct.text.pretraining.annotations import SENTENCE
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window, Windows

STAGES = ["token", "phrase", "entity"]
QUERY, RESPONSE = 1, 2  # the roles; 0 is none


@dataclass(eq=False)
class ERNIE(Pretraining):
    """Mask tokens, then phrases, then entities, and model dialogue; needs a corpus."""

    head: str = "gelu"
    dialogues: str | None = None  # a file of them, besides any in the data

    parts = 3

    def extra_files(self) -> dict[str, str | None]:
        return {"dialogues": self.dialogues}

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["mlm"] = self.mlm_head(context, self.head)
        has_dialogues = len(context.examples[0].of.dialogues) > 0
        self.added = task_vectors(context, ["", "query", "response"] if has_dialogues else [""] * 3)
        warn_of_derived_spans(self.corpus)
        self.modes = STAGES.copy()
        if has_dialogues:
            self.modes.append("dialogue")
            self.heads["fake"] = self.new_classifier(context, 2)
        else:
            warn("there are no dialogues, so the dialogue task is left out: give --set dialogues=FILE")

    def at_step(self, step: int, steps: int) -> None:
        stage = STAGES[min(3 * step // max(steps, 1), 2)]
        self.mode = "dialogue" if step % 2 and "fake" in self.heads else stage

    def sample(self, window: Window, rng: Random) -> Sample:
        if self.mode != "dialogue":
            return knowledge_masked(self, window, self.mode, rng)
        if len(window.of.dialogues) == 0:  # held-out text may have none
            return knowledge_masked(self, window, "token", rng)._replace(targets={})
        return self.dialogue(window.of, rng)

    def dialogue(self, windows: Windows, rng: Random) -> Sample:
        turns = self.turns(windows, rng)
        roles = [QUERY if turn["role"][0] == turns[0]["role"][0] else RESPONSE for turn in turns]
        is_fake = int(rng.integers(2))
        if is_fake:
            turns[rng.integers(len(turns))] = self.turns(windows, rng)[-1]
        tokens, _ = self.add_special_tokens(*turns)
        starts = np.flatnonzero(tokens["opens"] >= SENTENCE)
        turn_of = np.maximum(starts.searchsorted(range(len(tokens)), "right") - 1, 0)  # (L,)
        chosen = self.masker.single_tokens(tokens, rng)
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng)
        targets = {"mlm": at(chosen, tokens["id"]), "fake": self.at_cls(tokens, is_fake)}
        return Sample(ids, np.zeros(len(tokens)), targets, extra=np.array(roles)[turn_of])

    def turns(self, windows: Windows, rng: Random) -> list[np.ndarray]:
        """Draw three sentences in a row of some dialogue, across a change of speaker: QRQ, QRR or QQR."""
        tokens = windows[rng.choice(windows.dialogues)].around(0, 4096)
        sentences = np.split(tokens, np.flatnonzero(tokens["opens"][1:] >= SENTENCE) + 1)
        changes = np.flatnonzero(np.diff([sentence["role"][0] for sentence in sentences]))
        first = 0
        if len(changes):
            first = max(min(rng.choice(changes) - rng.integers(2), len(sentences) - 3), 0)
        room = self.room(self.encoder.tokenizer, self.tokenize.max_length) // 3
        return [sentence[:room] for sentence in sentences[first : first + 3]]

    def predict(self, batch: list[Sample]) -> Predictions:
        h = states_with(self, self.added, batch)  # (T, C)
        tasks = ["mlm", "fake"] if self.mode == "dialogue" else ["mlm"]
        return {task: self.predict_task(task, h, batch) for task in tasks}


def knowledge_masked(objective: Pretraining, window: Window, stage: str, rng: Random) -> Sample:
    """Mask a window. The stages "phrase" and "entity" mask those whole, and before any other word."""
    masker = objective.masker
    tokens, segments = objective.add_special_tokens(np.concatenate(window.pair(rng)))
    chosen = masker.single_tokens(tokens, rng) if stage == "token" else masker.whole_words(tokens, rng, stage)
    ids = masker.mask_tokens(tokens["id"], chosen, rng)
    return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])}, extra=0)


def task_vectors(context: Context, names: list[str]) -> TaskVectors:
    """Return the model's task embeddings, or new ones. They are saved with it, for `with_task`."""
    new = TaskVectors(context.encoder.transformer.config, context.init, names)
    return keep_head(context.encoder.heads, "task_vectors", new)


def states_with(objective: Pretraining, added: TaskVectors, batch: list[Sample]) -> Tensor:
    """Return the states, with the task embedding that `extra` names added to each token. 0 adds nothing."""
    tokens = pack(batch)
    kinds = join([np.broadcast_to(sample.extra, len(sample.ids)) for sample in batch])  # (T,)
    inputs = objective.token_embeddings(tokens.ids) + added(kinds) * (kinds > 0)[:, None]
    return objective.states(tokens, inputs=inputs)


def warn_of_derived_spans(corpus: Corpus) -> None:
    for field, given, source in (
        ("phrase", corpus.has_phrases, "collocations"),
        ("entity", corpus.has_entities, "runs of capitalised words"),
    ):
        if not given:
            found = any(part[field].any() for _, part in corpus.parts())
            more = "" if found else "; there are none, so whole words are masked"
            warn(f"no {field} spans were given, so {source} stand in{more}")
