"""What a run learns from, as a caller gives it: rows, a corpus or images. It knows no model or objective."""
