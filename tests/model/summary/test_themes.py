"""Complaints and praise, with a stub predictor so that the model has no effect."""

import random
import re
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.model.predictions import Calibration, PredictionBatch
from starcast.model.summary import phrases, themes
from starcast.model.summary.summarizer import Summarizer, summarize

PRAISE = ["I love my Brewmax kettle!", "The kettle boils fast!", "Brewmax, what a lovely handle!"]
RANTS = ["The worst kettle ever.", "So disappointed with Brewmax.", "Terrible, awful product."]
PARTS = "spout cord base switch filter gauge light plug timer whistle hinge dial".split()


class StubPredictor:
    """A final "!" is 5 stars, "." is 1, "?" is 1 with `no_opinion`, and anything else is 3."""

    id = "stub"
    threads = 1
    max_text_chars = 50_000

    def predict_batch(self, texts):
        classes = [{"!": 4, ".": 0, "?": 0}.get(text[-1:], 2) for text in texts]
        logits = 9 * np.eye(5, dtype=np.float32)[np.array(classes, int)]
        reasons = ["no_opinion" if text.endswith("?") else None for text in texts]
        calibration = Calibration(1.0, np.full(5, 0.2))
        return PredictionBatch.from_logits(logits, reasons, calibration, np.zeros(5))


def get_counts(theme_list):
    return {theme.phrase: theme.count for theme in theme_list}


def count_complaints(texts):
    return get_counts(summarize(StubPredictor(), texts).complaints)


def mix_into_reviews(planted_texts):
    texts = [*PRAISE * 100, *RANTS * 30, *planted_texts]
    random.Random(0).shuffle(texts)
    return texts


def test_complaint_has_count_share_quotes_and_rows():
    quotes = ["The lid leaks and scalded my hand.", "Sadly the lids leaked."]
    texts = mix_into_reviews(quotes[:1] * 30 + quotes[1:] * 10)
    complaint = summarize(StubPredictor(), texts).complaints[0]
    assert (complaint.phrase, complaint.count, complaint.share) == ("lid leaks", 40, 0.093)
    assert (complaint.quote, complaint.quotes) == (quotes[0], quotes)
    assert len(set(complaint.rows)) == 20
    assert {texts[row] for row in complaint.rows} == set(quotes)


def test_praise_excludes_product_name():
    praise = summarize(StubPredictor(), mix_into_reviews([])).praise
    assert get_counts(praise) == {"kettle boils fast": 100, "lovely handle": 100}


def test_count_includes_review_once_and_only_negative_clauses():
    planted = ["Rust. More rust."] * 9 + ["I love it! There is rust."] * 3 + ["It has no rust!"]
    assert count_complaints(mix_into_reviews(planted)) == {"rust": 12}


def test_count_includes_synonyms():
    planted = ["So noisy."] * 9 + ["Very loud."] * 3
    assert count_complaints(mix_into_reviews(planted)) == {"noisy": 12}


def test_complaints_exclude_bare_nouns_and_names():
    texts = ["I hate this Brewmax.", "Ugh, the table.", "What a pint.", "I want a refund."] * 9
    assert count_complaints(texts) == {"refund": 9}


def test_complaints_merge_wordings_of_one_fault():
    faults = ["Not enough dough.", "Barely any cookie dough.", "There is very little dough."]
    texts = [*faults, "Too little dough.", "No dough.", "The cookie dough is so good!"] * 6
    [(phrase, count)] = count_complaints(texts).items()
    assert (phrase.endswith(" dough"), count) == (True, 30)


def test_complaints_exclude_clauses_without_opinion():
    assert count_complaints(["Was the lid leaking? I hate it."] * 9) == {}


def test_complaints_list_commonest_first_and_keep_rare_fault():
    common = [f"Awful {part}." for index, part in enumerate(PARTS) for _ in range(60 + index)]
    counts = count_complaints(mix_into_reviews(common + ["There was mold."] * 24))
    assert list(counts) == [f"awful {part}" for part in reversed(PARTS)] + ["mold"]


def test_complaints_keep_specific_fault_within_common_one():
    planted = ["It broke."] * 90 + ["The zipper broke."] * 20
    assert count_complaints(mix_into_reviews(planted)) == {"broke": 110, "zipper broke": 20}


def test_complaints_keep_topic_whose_wordings_are_each_rare():
    wordings = ["The hinge is crooked.", "The hinge cracked.", "My hinge is loose."]
    common = [f"Awful {part}." for part in PARTS if part != "hinge"] * 20
    counts = count_complaints(mix_into_reviews(common + wordings * 5))
    assert [count for phrase, count in counts.items() if "hinge" in phrase] == [15]


def test_complaints_list_dominant_subject_whose_faults_all_differ():
    faults = ["The spout is too short.", "What a spout.", "The spout, again.", "Ugh, the spout."]
    [complaint] = summarize(StubPredictor(), [*faults, "I love the handle!"]).complaints
    assert (complaint.phrase, complaint.count) == ("spout is too short", 4)
    assert complaint.quote == faults[0]


def test_quote_spans_hard_line_break():
    text = "After only a week or two of use the lid leaks\nwhenever it is more than half full."
    assert summarize(StubPredictor(), [text] * 3).complaints[0].quote == text


@pytest.mark.parametrize(
    ("negative", "positive", "phrase"),
    [
        ("Schrecklich, der Deckel ist undicht.", "Der Kocher ist toll!", "deckel ist undicht"),
        ("Je suis déçu, l'écran est cassé.", "Je suis très content!", "écran est cassé"),
        ("Horrible, la comida estaba fría.", "Es un producto muy bueno!", "comida estaba fría"),
        ("Avevo il volo cancellato.", "Il prodotto è ottimo!", "volo cancellato"),
        ("Waardeloos, het deksel is kapot.", "Het is heel goed!", "deksel is kapot"),
        ("Acho que a tampa está quebrada.", "O produto é muito bom!", "tampa está quebrada"),
        ("Je ne suis toujours pas livré.", "Je suis très content!", "pas livré"),
        ("They cancelled my booking.", "I love it!", "cancelled my booking"),
    ],
)
def test_complaints_support_each_language(negative, positive, phrase):
    assert count_complaints([negative] * 5 + [positive] * 20) == {phrase: 5}


@pytest.mark.parametrize("praise", ["There were no delays!", "Thanks for the delay! Awful."])
def test_complaint_survives_sarcasm_and_negated_praise(praise):
    assert count_complaints(["There was a delay."] * 9 + [praise] * 9) == {"delay": 9}


def test_ambiguous_language_defaults_to_that_of_group():
    texts = [*PRAISE, *RANTS] * 20 + ["Es que no funciona para nada."] * 9 + ["No funciona."] * 3
    spanish = summarize(StubPredictor(), texts, ["en"] * 120 + ["es"] * 12).groups[1]
    assert get_counts(spanish.complaints) == {"no funciona": 12}


def test_declining_group_leads_with_complaint_that_grew():
    earlier = ["So noisy."] * 30 + ["I love it!"] * 70
    later = ["So noisy."] * 30 + ["The lid leaks."] * 30 + ["I love it!"] * 40
    dates = ["2025-01-05"] * 100 + ["2025-02-05"] * 100
    [group] = summarize(StubPredictor(), earlier + later, ["kettle"] * 200, dates=dates).groups
    assert (group.change.since, group.change.is_decline) == ("2025-02", True)
    growths = [(theme.phrase, theme.growth) for theme in group.complaints]
    assert growths == [("lid leaks", 0.3), ("noisy", 0.0)]


@given(st.lists(st.lists(st.sampled_from(["lid", "Leaks,", "the", "and", "ñ", "."]))))
def test_count_equals_reviews_with_word_or_pair_of_phrase(token_lists):
    texts = [" ".join([*tokens, "and."]) for tokens in token_lists] + ["The lid leaks."] * 3
    patterns = "lid", "(?i)leaks", "(?i)lid( the){0,2} leaks"
    for phrase, count in count_complaints(texts).items():
        matching = [pattern for pattern in patterns if re.search(pattern, phrase)]
        assert count in [sum(bool(re.search(p, text)) for text in texts) for p in matching]


def test_counts_are_exact_beyond_sample_and_independent_of_chunks(monkeypatch):
    monkeypatch.setattr(themes, "_SAMPLE_SIZE", 200)
    monkeypatch.setattr(themes, "_COUNTING_BATCH_SIZE", 50)
    monkeypatch.setattr(phrases, "_MAX_CACHED_WORDS", 20)
    first = mix_into_reviews(["The lid leaks."] * 171)
    second = mix_into_reviews(["Awful. There is rust."] * 143)
    groups = ["a"] * len(first) + ["b"] * len(second)
    summary = summarize(StubPredictor(), first + second, groups)
    assert get_counts(summary.complaints) == {"lid leaks": 171, "rust": 143}
    group_counts = [get_counts(group.complaints) for group in summary.groups]
    assert group_counts == [{"lid leaks": 171}, {"rust": 143}]
    with closing(Summarizer(StubPredictor(), chunk_chars=900)) as summarizer:
        summarizer.add_chunks(summarizer.plan_chunks(first + second, groups))
        assert summarizer.build_summary() == summary


FRAGMENTS = [" but ", "<br>", ". ", "\n", " too little ", "lid leaks", "y" * 301, "İ", "\xa0"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text()))
def test_quotes_are_substrings_of_any_text(fragments):
    text = "".join(fragments) + " and the lid leaks."
    for complaint in summarize(StubPredictor(), [text] * 3).complaints:
        assert complaint.quote in text
        assert complaint.phrase in " ".join(text.lower().split())
