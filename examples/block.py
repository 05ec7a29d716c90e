"""One block of BERT-base, with its weights counted, in both places that its norms can take."""

from common import picture, start
from tinyct.nn.block import Block
from tinyct.nn.config import Config
from tinyct.nn.layers import meta_init

options = start(__doc__, data=None)
block = Block(
    Config(vocab_size=1), meta_init
)  # the defaults are BERT-base; `meta_init` weights take no memory
for name, weight in block.named_parameters():
    print(f"{name:<26}{weight.shape}")


def weights(layer) -> str:
    return f"{sum(weight.data.size for weight in layer.parameters()) / 1e6:.1f}M weights"


attention = f"Attention\nmixes the tokens\n{weights(block.attention)}"
mlp = f"MLP\neach token alone\n{weights(block.mlp)}"
COLOURS = {attention: "#cfe3f7", mlp: "#ffe6bf", "Norm": "#d8efd3", "+": "w"}
ORDERS = {
    "Post-norm, as in BERT: x = norm(x + f(x))": [attention, "+", "Norm", mlp, "+", "Norm"],
    "Pre-norm, as in GPT-2 and T5: x = x + f(norm(x))": ["Norm", attention, "+", "Norm", mlp, "+"],
}

with picture(options, "block", (9, 3.9), 2, 1) as panels:
    for axes, (title, parts) in zip(panels, ORDERS.items()):
        left = 0.7
        branches = [left - 0.2]  # where a residual connection leaves the line
        sums = []
        for n, part in enumerate(parts, 1):
            width = {"+": 0.7, "Norm": 1.1}.get(part, 2.1)
            box = {"boxstyle": "circle" if part == "+" else "round,pad=0.5", "fc": COLOURS[part], "ec": "0.4"}
            axes.text(left + width / 2, 0, part, ha="center", va="center", bbox=box, zorder=4)
            if part == "+":
                sums.append(left + width / 2)
            left += width
            if n == 3:
                branches.append(left)
        for branch, plus in zip(branches, sums):
            axes.plot([branch, branch, plus], [0, 0.8, 0.8], color="C3", marker="o", markevery=[0], ms=4)
            axes.annotate("", (plus, 0.16), (plus, 0.83), arrowprops={"arrowstyle": "->", "color": "C3"})
            axes.text((branch + plus) / 2, 0.88, "residual connection", ha="center", color="C3")
        axes.annotate("", (left + 0.4, 0), (0, 0), arrowprops={"arrowstyle": "->"})
        axes.text(-0.1, 0, "(T, C)", ha="right", va="center")
        axes.text(left + 0.5, 0, "(T, C)", va="center")
        axes.set(title=title, xlim=(-0.8, left + 1.2), ylim=(-0.8, 1.15))
        axes.axis("off")
