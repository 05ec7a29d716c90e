"""A pickle can run any code as it is read, so tinyct opens none. This says how to convert one."""

import shlex
from typing import NoReturn

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder

# Each program takes a model's name or folder, and writes the whole model to the folder "converted".
WITH_MODULES = "import sys, sentence_transformers as s; s.SentenceTransformer(sys.argv[1]).save('converted')"
PLAIN = (
    "import sys, transformers as t; m = sys.argv[1]; "
    "c = getattr(t, (t.AutoConfig.from_pretrained(m).architectures or ['AutoModel'])[0]); "
    "[x.from_pretrained(m).save_pretrained('converted') for x in (c, t.AutoProcessor)]"
)


def refuse_pickle(folder: Folder, pickle: str, wanted: str) -> NoReturn:
    if not folder.has(pickle) and not folder.has(f"{pickle}.index.json"):
        raise TinyctError(f"{folder.name} has no {wanted}")
    problem = f"{folder.name} has its weights only as {pickle}, a pickle, which can run code"
    if pickle != "pytorch_model.bin":
        raise TinyctError(
            f"{problem}. Save it again with the library that made it, which now writes {wanted}"
        )
    top = Folder(folder.name.removesuffix(f"/{folder.prefix}"), folder.root)  # this may be a module's folder
    program = WITH_MODULES if top.has("modules.json") else PLAIN
    command = f'python -c "{program}" {shlex.quote(top.name)}'
    raise TinyctError(
        f"{problem}. If you trust it, this writes a folder named converted that opens: {command}"
    )
