"""The special tokens around one text or a pair, and the segment that each token belongs to."""

from collections.abc import Sequence
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.normalize import flatten

Item = tuple[int | str, int]  # an id, or "A" or "B" for a text; and its segment


class Template:
    """The post-processor of a tokenizer.json, which is kept as `spec`."""

    def __init__(self, step: JsonConfig) -> None:
        self.spec = step.values or None
        self.single, self.pair = read_items(step)
        for items, texts in ((self.single, ["A"]), (self.pair, ["A", "B"])):
            if [item for item, _ in items if type(item) is not int] != texts:
                raise step.error("expected each text once and in order, with token ids around it")
        self.ids = {item for item, _ in self.single + self.pair if isinstance(item, int)}
        ids: list[Any] = [item for item, _ in self.single]
        self.before: list[int] = ids[: ids.index("A")]
        self.after: list[int] = ids[ids.index("A") + 1 :]

    def ending_with(self, index: int, spellings: dict[int, str]) -> "Template":
        """Return a template in which each text ends with this token, as `add_eos_token` asks."""
        if self.after[-1:] == [index]:
            return self
        spec: dict[str, Any] = {"type": "TemplateProcessing", "special_tokens": {}}

        def entry(item: Any, segment: int) -> dict[str, Any]:
            if isinstance(item, str):
                return {"Sequence": {"id": item, "type_id": segment}}
            name = spellings.get(item, str(item))
            spec["special_tokens"][name] = {"id": name, "ids": [item], "tokens": [name]}
            return {"SpecialToken": {"id": name, "type_id": segment}}

        spec["single"] = [entry(item, 0) for item in (*self.before, "A", *self.after, index)]
        spec["pair"] = spec["single"] + [entry(item, 1) for item in (*self.before, "B", *self.after, index)]
        return Template(JsonConfig(spec, "post_processor"))

    def join(self, parts: Sequence[list[int]]) -> tuple[list[int], list[int]]:
        """Return the ids and segments of the parts with special tokens. A third is added like the second."""
        items = self.single if len(parts) == 1 else self.pair
        if len(parts) > 2:
            first, second = (n + 1 for n, (item, _) in enumerate(items) if isinstance(item, str))
            again = [(item, items[second - 1][1]) for item, _ in items[first:second]]
            items = items[:second] + again * (len(parts) - 2) + items[second:]
        ids: list[int] = []
        segments: list[int] = []
        texts = iter(parts)
        for item, segment in items:
            part = next(texts) if isinstance(item, str) else [item]
            ids += part
            segments += [segment] * len(part)
        return ids, segments


def read_items(step: JsonConfig) -> tuple[list[Item], list[Item]]:
    # ByteLevel only adjusts offsets.
    steps = [each for each in flatten(step, "processors") if each.values.get("type") != "ByteLevel"]
    if not steps:
        return [("A", 0)], [("A", 0), ("B", 1)]
    if len(steps) > 1:
        raise step.error("a Sequence of several templates is not supported")
    step = steps[0]
    kind = step.choice("type", "TemplateProcessing", "BertProcessing", "RobertaProcessing")
    if kind == "TemplateProcessing":
        return read_list(step, "single"), read_list(step, "pair")
    cls, sep = (step.get(role, list)[1:] for role in ("cls", "sep"))
    single = [(item, 0) for item in [*cls, "A", *sep]]
    if kind == "RobertaProcessing":
        return single, single + [(item, 0) for item in [*sep, "B", *sep]]
    return single, single + [(item, 1) for item in ["B", *sep]]


def read_list(step: JsonConfig, key: str) -> list[Item]:
    items: list[Item] = []
    for entry in step.sections(key):
        is_text = "Sequence" in entry.values
        entry = entry.section("Sequence" if is_text else "SpecialToken")
        name = entry.get("id", str)
        ids = [name] if is_text else step.section("special_tokens").section(name).get("ids", list)
        items += [(item, entry.get("type_id", int)) for item in ids]
    return items
