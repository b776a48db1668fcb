import random
import re

import pytest

from recipe.glossary import LANGUAGES, read_data_file
from recipe.synthetic import NO_OPINION_STARS, add_identity, generate_examples

ALL_LANGUAGES = ["en", *LANGUAGES]
TEMPLATE_SYNTAX = r"[{}|]|<[a-z_]+>|\\n"


@pytest.fixture(scope="module")
def examples():
    return generate_examples(10_000, random.Random(0))


def test_generate_examples_returns_requested_rows(examples):
    assert list(examples.columns) == ["text", "stars", "kind"]
    assert len(examples) == 10_000


def test_generate_examples_expands_all_template_syntax(examples):
    texts = examples["text"][examples["kind"] != "emoji"]  # An emoticon may contain "|".
    assert not texts.str.contains(TEMPLATE_SYNTAX).any()


def test_generate_examples_labels_one_fifth_as_no_opinion(examples):
    has_opinion = examples["stars"] != NO_OPINION_STARS
    assert has_opinion.mean() == pytest.approx(0.8)
    assert examples["stars"][has_opinion].between(1, 5).all()


def test_generate_examples_same_seed_returns_same_rows():
    assert generate_examples(200, random.Random(1)).equals(generate_examples(200, random.Random(1)))


def test_generate_examples_pros_cons_lines_start_with_role(examples):
    lines = examples["text"][examples["kind"] == "pros_cons"].str.split("\n").explode()
    assert set(lines.str.partition(": ")[0]) == {"Pros", "Cons", "To improve"}


@pytest.mark.parametrize("language", ALL_LANGUAGES)
@pytest.mark.parametrize("file_name", ["feedback.tsv", "no-opinion.tsv"])
def test_templates_reference_only_defined_slots(file_name, language):
    slots = read_data_file("slots.tsv").query("language in [@language, 'all']")
    templates = read_data_file(file_name).query("language == @language")
    assert not templates.empty
    for text in [*templates["text"], *slots["choices"]]:
        assert set(re.findall(r"<([a-z_]+)>", text)) <= set(slots["slot"]), text
        assert text.count("{") == text.count("}"), text


@pytest.mark.parametrize("language", ALL_LANGUAGES)
def test_add_identity_preserves_review_text(language):
    review = "Room #4 {a|b} <thing>."
    rng = random.Random(0)
    texts = {add_identity(review, language, rng) for _ in range(200)}
    assert len(texts) > 100
    for text in texts:
        assert text.count(review) == 1
        assert not re.search(TEMPLATE_SYNTAX, text.replace(review, ""))


def test_add_identity_unknown_language_raises():
    with pytest.raises(ValueError, match=r"language must be .* not 'sv'"):
        add_identity("Bra.", "sv", random.Random(0))
