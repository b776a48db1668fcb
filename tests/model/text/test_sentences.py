from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.model.text.sentences import find_sentence_spans, split_clauses

WRAPPED_LINE = "The work itself is fine, although the salary is paid"
FRAGMENTS = [*".!?…\n\r\"')» \\<1aA😍", "Dr", "etc", "<br>", " but ", " the", WRAPPED_LINE]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join)


def split_sentences(text):
    return [text[start:end] for start, end in find_sentence_spans(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Great room.", "Awful food!", "Why?!", "No idea"],
        ["great food. . .", "bad service."],
        ["Dr. Lee and Mrs. Ito were kind, e.g. at 3 p.m. on Friday.", "We left at 5 p.m.", "Bye."],
        ["It costs $4.50 at example.com, i.e. 0.5 of the list price.", "I give it 3.", "Meh."],
        ["J. K. Rowling signed No. 5 today.", "I take vitamin C.", "It helps."],
        ["Cups, plates etc. were dirty.", "So were pans, etc.", "Never again."],
        ["Well... it works...", "Mostly."],
        ['"Is it broken?" he asked.', 'I said "yes."', "He left (rudely!) at once."],
        ["Loved it! 😍😍", "Will return. :)", "Thanks"],
        ["1. Fast delivery.", "2. Poor box."],
        ["Am 3. Mai war es z. B. laut, bzw. ca. 5 Std. lang.", "Das 12. Zimmer war z.B. gut."],
        ["M. Dupont et Mme. Roy disent « super ! »", "Quel accueil !", "À refaire."],
        ["La Sra. Gómez fue amable.", "¿Volvería?", "¡Claro!"],
        ["Il dott. Rossi e la sig.ra Neri sono bravi, ecc.", "È vero."],
        ["Dhr. Smit was o.a. traag, bijv. bij de kassa.", "Jammer."],
        ["A Dra. Silva atende na Av. Brasil.", "Ótimo."],
        ["Der Preis inkl. MwSt. ist ok, die Hauptstr. ist laut.", "Es gibt Tee bzgl. Kaffee."],
        ["Lo compré en EE. UU. y tiene 300 págs. en total.", "Mal."],
        ["O apto. tem 2 qts. e cheira mal.", "Não volto."],
        ["La chambre coûte 90 € par pers. et par nuit.", "Trop cher."],
        ["Het is excl. ontbijt, t.o.v. vorig jaar.", "Jammer."],
        ["Love it ❤️", "Hate the box 😡😡", "Never again"],
        ["We ❤️ Paris and its food 😍 so much."],
        ["I said no.", "It didn't.", "Fine."],
    ],
    ids=lambda sentences: sentences[0],
)
def test_find_sentence_spans_splits_joined_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Great food.Bad service!never again", ["Great food.", "Bad service!", "never again"]),
        (" great food \r\nbad service\n", ["great food", "bad service"]),
        (r"Good<br /><br>Bad.\nUgly", ["Good", "Bad.", "Ugly"]),
        ("The room was\nclean\nbad food", ["The room was\nclean", "bad food"]),
        ("It is what it is\nBad food", ["It is what it is", "Bad food"]),
        ("很好。不错", ["很好。", "不错"]),
        (" \n ", []),
    ],
)
def test_find_sentence_spans_splits_without_space_after_terminator(text, expected):
    assert split_sentences(text) == expected


@pytest.mark.parametrize(
    ("suffix", "expected_count"),
    [
        ("\nlate every month.", 1),
        (" \r\nlate every month.", 1),
        (" by the\nBoston office.", 1),
        ("\n\nlate every month.", 2),
        ("\nNobody cares.", 2),
        ("\ncons: the pay", 2),
        (",\n- late", 2),
        (".\nlate again", 2),
    ],
)
def test_find_sentence_spans_joins_only_hard_wrapped_lines(suffix, expected_count):
    assert len(find_sentence_spans(WRAPPED_LINE + suffix)) == expected_count


@given(TEXTS)
def test_find_sentence_spans_returns_ordered_stripped_spans(text):
    spans = find_sentence_spans(text)
    assert all(sentence and sentence == sentence.strip() for sentence in split_sentences(text))
    gaps = pairwise([(0, 0), *spans, (len(text), len(text))])
    for (_, previous_end), (next_start, _) in gaps:
        assert previous_end <= next_start
        gap = text[previous_end:next_start]
        assert not gap.replace("<br>", "").replace("\\n", "").replace("\\r", "").strip()


def test_split_clauses_splits_contrasts_and_run_ons():
    text = "Great sound but it broke. Nice app The search is slow. C'est beau, mais cher"
    expected = [
        "Great sound",
        "it broke.",
        "Nice app",
        "The search is slow.",
        "C'est beau,",
        "cher",
    ]
    assert split_clauses(text) == expected


def test_split_clauses_limits_clause_length():
    clauses = split_clauses("word " * 200 + "x" * 700)
    assert max(map(len, clauses)) == 300
    assert "".join(clauses).replace(" ", "") == "word" * 200 + "x" * 700
