"""The tokenizer settings that a checkpoint stores."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TokenizerConfig:
    """Every value of `split` lowercases the text.

    `spaces` splits on whitespace only. `glove` also separates punctuation, emoji and clitics such
    as `n't`, and normalizes HTML and typographic punctuation. `reviews` also normalizes escapes,
    mojibake, styled letters, scores and emoticons, and respells unknown words.
    """

    split: Literal["reviews", "glove", "spaces"] = "reviews"
    stop_words: tuple[str, ...] = ()
