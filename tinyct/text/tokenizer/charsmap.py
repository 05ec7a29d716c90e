"""SentencePiece's "precompiled" normaliser: a trie from UTF-8 bytes to the text that replaces them."""

import base64
import struct

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.categories import CONTROL, JOINS_NEXT, JOINS_PREVIOUS
from tinyct.text.tokenizer.rewrite import NOT_LATIN, Step


class CharsMap(Step):
    # Graphemes of more than one character.
    pattern = (
        f"\r\n|{NOT_LATIN}[{JOINS_NEXT}]+[^{CONTROL}]?[{JOINS_PREVIOUS}]*"
        f"|[^{CONTROL}]{NOT_LATIN}[{JOINS_PREVIOUS}]+"
    )

    def __init__(self, step: JsonConfig) -> None:
        """Decode the map: the trie's size in bytes, its 32-bit units, then texts that end in a zero."""
        encoded = step.get("precompiled_charsmap", str)
        try:
            blob = base64.b64decode(encoded, validate=True)
            size = int.from_bytes(blob[:4], "little")
            self.units: tuple[int, ...] = struct.unpack_from(f"<{max(size // 4, 1)}I", blob, 4)
        except (ValueError, struct.error) as error:
            raise step.error("'precompiled_charsmap' is damaged") from error
        self.texts = blob[4 + size :]
        super().__init__()

    def may_match(self, text: str) -> bool:
        return not text.isascii() or "\r\n" in text

    def convert(self, char: str) -> str:
        found = self.find(char.encode(errors="surrogatepass"))
        return char if found is None else found

    def rewrite(self, stretch: str) -> str:
        """Replace a grapheme of under six bytes whole if the map has its prefix, as `tokenizers` does."""
        key = stretch.encode(errors="surrogatepass")
        found = self.find(key) if len(key) < 6 else None
        return super().rewrite(stretch) if found is None else found

    def find(self, key: bytes) -> str | None:
        """Return the text for the shortest prefix of `key` that has one.

        In a double-array trie a node's child is at `base ^ byte`, and is real if it carries that byte as
        its label. Bit 8 says that a key ends there; the unit at its base then holds the text's offset.
        """
        base = self.step_to_children(0)
        for byte in key:
            node = base ^ byte
            if not byte or self.unit(node) & 0x800000FF != byte:
                break
            base = node ^ self.step_to_children(node)
            if self.unit(node) & 0x100:
                start = self.unit(base) & 0x7FFFFFFF
                return self.texts[start : self.texts.find(0, start)].decode(errors="replace")
        return None

    def step_to_children(self, node: int) -> int:
        """Return a node's offset, which is in bits 10 and up. Bit 9 says that it is counted in 256s."""
        unit = self.unit(node)
        offset = unit >> 10
        return offset << 8 if unit & 0x200 else offset

    def unit(self, node: int) -> int:
        return self.units[node] if node < len(self.units) else 0
