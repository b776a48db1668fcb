"""Gives identity words one shared vector, so that exchanging them cannot change a rating.

The network then infers another sense, as in "the screen went black", from the context alone.
"""

import numpy as np

from recipe.glossary import read_data_file
from starcast.model.text.tokens import TokenIds


def build_tied_id_map(words: list[str]) -> TokenIds:
    """Map the id of each word in tied-words.tsv to that of the rarest, and other ids to themselves.

    The rarest word's vector has learned the least bias.
    """
    tied_words = set(" ".join(read_data_file("tied-words.tsv")["words"]).split())
    tied_ids = [word_id for word_id, word in enumerate(words) if word in tied_words]
    id_map = np.arange(len(words), dtype=np.int32)
    id_map[tied_ids] = max(tied_ids, default=0)
    return id_map
