"""Pictures: a 2-D projection of texts, and a run's training curves. matplotlib is imported only to draw."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.data.images import files_in_image_folder
from tinyct.errors import TinyctError, require
from tinyct.io.storage.atomic import check_not_an_input, check_writable, write_file

FORMATS = ("png", "svg", "pdf")
CURVES = {
    "loss": "Loss",
    "alignment": "Alignment (lower is better)",
    "uniformity": "Uniformity (lower is better)",
    "spearman": "Spearman (higher is better)",
    "ndcg@10": "nDCG@10 (higher is better)",
}
STYLE = {
    "text.parse_math": False,  # a label such as "$5 to $10" stays text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",  # the viewer draws the text, in any script
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_import = functools.partial(require, packages="matplotlib", purpose="drawing a picture")


def check_plot_path(path: str | os.PathLike[str], inputs: Sequence[Any] = ()) -> None:
    """Fail now, rather than after the work, if this picture cannot be made or would replace an input."""
    if not isinstance(path, str | os.PathLike) or _format(path) not in FORMATS:
        raise TinyctError(f"{path}: a picture's name should end in .png, .svg or .pdf")
    check_writable(path)
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            check_not_an_input(path, [given, *files_in_image_folder(given)])
    _import("matplotlib")


def plot_history(records: Sequence[Mapping[str, Any]], path: str | os.PathLike[str]) -> None:
    """Draw one panel for the loss, and one for each other curve that some record has."""
    names = [name for name in CURVES if name == "loss" or any(name in record for record in records)]
    with _figure(path, (max(6, 3.6 * len(names)), 3.4)) as figure:
        for name, axes in zip(names, figure.subplots(1, len(names), sharex=True, squeeze=False)[0]):
            known = [record for record in records if record.get(name) is not None]
            steps = [record["step"] for record in known]
            values = [record[name] for record in known]
            axes.plot(steps, values, marker="o" if len(steps) < 30 else None, markersize=4, linewidth=1.2)
            axes.set(title=CURVES[name], xlabel="Step")
            axes.locator_params(axis="x", integer=True, nbins=5)
            axes.grid(alpha=0.3)


def plot_map(points: np.ndarray, labels: Sequence[str], title: str, path: str | os.PathLike[str]) -> None:
    """Draw points, with a colour for each of the twenty commonest labels. The rest, and "", are black."""
    common = [label for label, _ in Counter(filter(None, labels)).most_common(20)]
    with _figure(path, (9, 7)) as figure:
        palette = _import("matplotlib").colormaps["tab20"].colors
        colours = dict(zip(common, palette[::2] + palette[1::2]))  # the strong shades first
        other = (0.0, 0.0, 0.0) if common else palette[0]
        order = np.random.default_rng(0).permutation(len(points))  # so that no class is drawn over the others
        axes = figure.subplots()
        size = np.clip(20_000 / len(points), 2, 40)
        shades = [colours.get(labels[row], other) for row in order]
        axes.scatter(
            *points[order].T, s=size, c=shades, linewidths=0, alpha=0.8, rasterized=len(points) > 20_000
        )
        axes.set(title=_printable(title, 90), xticks=[], yticks=[])
        axes.set_aspect("equal", "datalim")
        if common:
            legend_items = sorted(colours.items())
            if set(labels) - set(common):
                legend_items.append(("(other)", other))
            dots = [axes.scatter([], [], s=40, color=colour) for _, colour in legend_items]
            legend = figure.legend(dots, ["-"] * len(dots), loc="outside right center", frameon=False)
            for text, (label, _) in zip(legend.get_texts(), legend_items):
                text.set_text(_printable(label, 30))  # late, or one that opens with _ would be dropped


@contextmanager
def _figure(path: str | os.PathLike[str], inches: tuple[float, float]) -> Iterator[Any]:
    """Yield an empty figure, and save it when the block ends."""
    check_plot_path(path)
    with _import("matplotlib").rc_context(STYLE):
        figure = _import("matplotlib.figure").Figure(inches, dpi=130, layout="constrained")
        yield figure
        with write_file(path) as file:
            figure.savefig(file, format=_format(path))


def _format(path: str | os.PathLike[str]) -> str:
    return Path(path).suffix[1:].lower()


def _printable(text: str, limit: int) -> str:
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in text)
