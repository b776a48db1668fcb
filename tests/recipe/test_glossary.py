import random

import pytest

from recipe.glossary import LANGUAGES, read_glossary, translate_with_glossary


def test_translate_with_glossary_prefers_longest_phrase():
    glossary = {("work",): ["arbeiten"], ("does", "not", "work"): ["geht nicht"], ("it",): ["es"]}
    translation = translate_with_glossary("It does not work. Work!", glossary, random.Random(0))
    assert translation == "es geht nicht . arbeiten !"


@pytest.mark.parametrize("language", LANGUAGES)
def test_read_glossary_keeps_negation(language):
    assert "" not in read_glossary(language)["not",]
