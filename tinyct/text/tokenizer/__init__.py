"""WordPiece, byte-level BPE and Unigram. Start at tokenizer.py."""

from tinyct.text.tokenizer.tokenizer import Tokenizer as Tokenizer
from tinyct.text.tokenizer.tokenizer import check_text as check_text
from tinyct.text.tokenizer.tokenizer import check_texts as check_texts
from tinyct.text.tokenizer.tokenizer import refuse_table as refuse_table
