"""The data sets that a run learns from: rows, a corpus or images. They know no model or objective."""
