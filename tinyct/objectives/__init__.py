"""One file for each paper."""

from tinyct.objectives.base import Objective
from tinyct.objectives.instance import Instance
from tinyct.objectives.simcse import SimCSE

OBJECTIVES: dict[str, type[Objective]] = {"simcse": SimCSE, "instance": Instance}
