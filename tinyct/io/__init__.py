"""Files in and out. Nothing here knows what a model is.

reader.py reads a user's data, on top of tables/. folder.py opens a model's files, on top of storage/.
"""

from tinyct.lazy import lazy_attributes

__getattr__, __dir__ = lazy_attributes(__name__, {"folder": "folder", "reader": "reader"})
