import pytest

from starcast.model.text.placeholders import is_placeholder

PLACEHOLDERS = {
    "missing values": ["", " \n", "NA", "n/a", "N.A.", "NaN", "<NA>", "NULL", "None.", "(blank)"],
    "punctuation": ["-", "...", "???", "--", "####", "[]", "…"],
    "spreadsheet errors": ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#WERT!", "Err:502"],
    "deleted": ["[removed]", "This review has been deleted", "[deleted by user]"],
    "non-answers": [
        "No comments.",
        "no further comment",
        "Same as above",
        "see my previous review",
    ],
    "other languages": ["k.A.", "Siehe oben", "sans commentaire", "Sin comentarios", "n.v.t."],
    "shop forms": ["No Negative", "No Positive", "There are no comments available for this review"],
    "numbers": ["1", "42", "3.14", "-7", "1,299.00", "$19.99", "1e5", "+44 (0)20 7946 0958"],
    "dates": [
        "2025-01-31",
        "3/10/2024",
        "12/25",
        "March 3rd, 2024",
        "2024-03-15T10:00:00Z",
        "9:30 pm",
    ],
    "addresses": ["www.example.org", "http://example.com/" + "a" * 300, "jo@example.com", "@jo_99"],
    "street addresses": [
        "12 Elm Street, Springfield",
        "1600 Market St",
        "4 Oak Lane",
        "87 Lake Drive",
        "9 Hill Dr.",
    ],
    "bare no": ["No", "no.", "Nein", "Non", "Nee", "Não"],
    "codes": ["B07XJ8C8F5", "SKU-20418", "Ticket no. 5531", "3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f"],
}
REVIEWS = [
    *["10/10", "0/5", "3.5/5", "5 stars", "5stars", "gr8", "A+++", ":)", ":-(", "<3", "*****"],
    *[
        "4.75/5",
        "9,25 / 10",
        "cr@p",
        "1 star terrible hard drive",
        "Phone 5stars",
        "2 dead hard drive",
    ],
    *["No way", "ok", "Bad", "Nothing works", "Nothing special", "No complaints", "None better"],
    *[
        "#AWFUL!",
        "#loveit",
        "100% recommend",
        "great.thanks",
        "No comment, just awful",
        "Nothing 👎",
    ],
    *[
        "Order 5531 never came",
        "Order wrong",
        "Broke 3/10/2024",
        "2 days late",
        "Bad 404",
        "1 star",
    ],
    *["Great app www.example.org", "See above, it is rubbish", "May", "5 star drive thru"],
]


@pytest.mark.parametrize("category", PLACEHOLDERS)
def test_is_placeholder_accepts_each_category(category):
    assert [text for text in PLACEHOLDERS[category] if not is_placeholder(text)] == []


def test_is_placeholder_rejects_short_reviews():
    assert list(filter(is_placeholder, REVIEWS)) == []
