import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starcast.model.text import emoji, normalization, scores
from starcast.model.text.prefilter import Normalizer, Prefilter
from starcast.model.text.scanner import FLAG_BITS, decode_code_points, encode_code_points
from starcast.model.text.tokenizer import Tokenizer
from starcast.model.text.tokenizer_config import TokenizerConfig
from starcast.model.text.tokens import STOP_WORD_ID

VOCABULARY = (
    "<unk> good so ! love this place not horrible service excellent quality terrible akku laufzeit"
    " definitely déçu qualität problem score2 😡"
).split()
REVIEWS_TOKENIZER = Tokenizer(TokenizerConfig("reviews"), VOCABULARY)
GLOVE_TOKENIZER = Tokenizer(TokenizerConfig("glove"), VOCABULARY)
SPACES_TOKENIZER = Tokenizer(TokenizerConfig("spaces", ("the",)), ["<unk>", "a"])
FRAGMENTS = [
    *["Servise", "Lovethis", "@", "\n"],
    *[
        "n't",
        "'s",
        " ",
        "&amp;",
        "<br />",
        "İ",
        "Σ",
        "😀",
        "\u200d",
        "\ud83d",
        "&",
        "good",
        "\u0301",
    ],
    *[
        "2/10",
        "5",
        "/",
        " out of ",
        "five",
        "★",
        "☆",
        ":",
        "(",
        "<3",
        "\\n",
        "\\u",
        "â€™",
        "ﬁ",
        "𝗻",
    ],
]
ADVERSARIAL_TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4)).map("".join)


def join_tokens(text, tokenizer=REVIEWS_TOKENIZER):
    """Return the tokens before respelling, without stop words."""
    batch = tokenizer.analyze_texts([text])
    chars = decode_code_points(batch.scanned.chars >> FLAG_BITS)
    spans = batch.scanned.spans[batch.word_ids != STOP_WORD_ID]
    return " ".join(chars[start:end] for start, end in spans)


def encode_to_words(text, tokenizer=REVIEWS_TOKENIZER):
    return " ".join(VOCABULARY[token_id] for token_id in tokenizer.encode([text]).ids)


@pytest.mark.parametrize("tokenizer", [REVIEWS_TOKENIZER, GLOVE_TOKENIZER])
@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("I DON'T like it.", "i do n't like it ."),
        ("It’s “fine” – can’t complain…", "it 's \" fine \" - ca n't complain ."),
        ("good<br />bad &amp; ugly &amp;quot;", 'good bad & ugly "'),
        ("wow😍👍🏽", "wow 😍 👍"),
        ("'quoted' o'clock", "' quoted ' o ' clock"),
        ("3 < 4 and 5 > 2", "3 < 4 and 5 > 2"),
        ("crème brûlée, „Spaß“, NÃO", 'crème brûlée , " spaß " , não'),
    ],
)
def test_analyze_texts_splits_punctuation_and_clitics(tokenizer, text, tokens):
    assert join_tokens(text, tokenizer) == tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("𝗻𝗼𝘁 𝘯𝘰𝘵 𝓷𝓸𝓽 ｎｏｔ ɴᴏᴛ ⓝⓞⓣ 🅽🅾🆃 n\u0332o\u0332t\u0332", "not " * 8),
        ("ﬁne, ﬂawless！", "fine, flawless!"),
        ("de\u0301c\u0327u", "déçu"),
        (r"Ate here.\nNot\r\n\"good\"\\nat all", 'Ate here. Not "good" at all'),
        (r"didn\u2019t \ud83d\ude21", "didn't 😡"),
        ("didnâ€™t didn‚Äôt didnÃ¢â‚¬â„¢t didn\ufffdt didn\x92t", "didn't " * 5),
        ("â€œcafÃ©â€ ðŸ˜¡", '"café" 😡'),
        ("cr@p, D@MN", "crap, damn"),
        ("<3 hrs, <3% in <30 days, <3.5", "under 3 hrs, under 3% in under 30 days, under 3.5"),
        ("I <3 cats <3 day made", "I ❤ cats ❤ day made"),
        (":( :-) :D ;) <3 -_-", "🙁 🙂 😀 🙂 ❤ 😒"),
    ],
)
def test_analyze_texts_normalizes_corrupted_and_styled_text(text, expected):
    assert join_tokens(text) == join_tokens(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0/10", "score0"),
        ("Food 2/10, service 1 / 5.", "food score2 , service score2 ."),
        ("4.5/5 stars", "score9 stars"),
        ("3,5 von 5", "score7"),
        ("two stars out of five", "score4"),
        ("80/100", "score8"),
        ("6.5/10 7.5/10 8.5/10 4.75/5", "score7 score8 score9 score10"),
        ("Great for pain, 10/10 recommended", "great for pain , score10 recommended"),
        ("Dropped my rating to 2/5 based on it", "dropped my rating to score4 based on it"),
        ("11/10 would go again", "score10 would go again"),
        ("-5/10", "score0"),
        ("１/１０", "score1"),
        ("★★☆☆☆", "score4"),
        ("⭐️⭐️⭐️ fine", "score6 fine"),
        ("★★★☆☆☆☆☆☆☆", "score3"),
        ("5⭐ place", "5 stars place"),
    ],
)
def test_analyze_texts_replaces_score_with_token(text, words):
    assert join_tokens(text) == words


@pytest.mark.parametrize(
    "text",
    [
        *["Bought on 2/10", "2/10/2024", "2024/2/10", "02/10", "25/10", "1/2 a cup", "open 24/7"],
        *["checked in 1/10", "Booked 3/5", "my headaches are now at a 2/10", "pain level: 8/10"],
        *["Pain went from 9/10 to 1/10", "dolor de 2/10", "stayed 1/5 - 1/10", "a 3/10 pain"],
        *["4 out of 5 died", "3/5 leaked", "2 of 5 broke", "4 de 5 llegaron", "3 von 5 waren"],
        *["jo@example.com", "@jo", "dinner @ 8"],
        *["1/10 of the price", "1/10th", "9 out of 10 dentists", "9/10 times", "one of 5 colours"],
        *[
            "$5/10 pack",
            "part 1 of 5",
            "a 5/10 minute walk",
            "⭐ Great",
            "http://x",
            "pros:durable",
        ],
    ],
)
def test_analyze_texts_keeps_dates_fractions_and_links(text):
    assert join_tokens(text) == join_tokens(text, GLOVE_TOKENIZER)


def test_encode_maps_unknown_score_and_emoji_to_synonym():
    assert encode_to_words("1/5 😡 0/10 🤮 10/10") == "score2 😡 terrible terrible excellent"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sooooo gooood! looove", "so good ! love"),
        ("Horible servise", "horrible service"),
        ("exelent qualty", "excellent quality"),
        ("terirble problemm", "terrible problem"),
        ("definatly", "definitely"),
        ("decu", "déçu"),
        ("lovethisplace notgood", "love this place not good"),
        ("Akkulaufzeit Qualitätsproblem", "akku laufzeit qualität problem"),
        ("zyxtel 12345 xr9000 mood", "<unk> <unk> <unk> <unk>"),
    ],
)
def test_encode_respells_unknown_word(text, words):
    assert encode_to_words(text) == words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rudie served", "<unk> served"),
        ("Rudie was good", "<unk> was good"),
        ("love Rudie!", "love <unk> !"),
        ("Dr. Rudie", "<unk> <unk> <unk>"),
        ("Service. Rudie", "service <unk> rude"),
        ("Rudie service", "rude service"),
        ("so rudie was so RUDIE", "so rude was so rude"),
        ("so Horible", "so horrible"),
    ],
)
def test_encode_does_not_respell_probable_name(text, expected):
    # A word's cost depends on its frequency rank, so the filler makes `rude` rare.
    words = [*VOCABULARY, "was", "served", *(f"filler{index}" for index in range(1000)), "rude"]
    ids = Tokenizer(TokenizerConfig(), words).encode([text]).ids
    assert " ".join(words[token_id] for token_id in ids) == expected


def test_encode_with_glove_config_does_not_respell():
    assert encode_to_words("Horible 0/10 🤮 𝗻𝗼𝘁 gooood", GLOVE_TOKENIZER) == "<unk> " * 6 + "good"


@given(st.lists(ADVERSARIAL_TEXTS, max_size=6))
def test_encode_is_batch_invariant(texts):
    batched_ids = [ids.tolist() for ids in REVIEWS_TOKENIZER.encode(texts)]
    assert batched_ids == [REVIEWS_TOKENIZER.encode([text]).ids.tolist() for text in texts]


NORMALIZERS = [
    value
    for module in (normalization, scores, emoji)
    for value in vars(module).values()
    if isinstance(value, Normalizer)
]
PREFILTER = Prefilter(NORMALIZERS)
PATTERNS = [
    *[
        normalization._MARKUP,
        normalization._ESCAPE,
        normalization._MOJIBAKE,
        normalization._STYLED_LETTER,
    ],
    *[scores._STAR_ROW, *emoji._SIDEWAYS_EMOTICONS.values(), emoji._UPRIGHT_EMOTICON],
]
# Hypothesis does not support possessive quantifiers, so they are replaced with greedy ones.
MATCHING_TEXTS = st.one_of(
    st.from_regex(re.compile(re.sub(r"([+*])\+", r"\1", pattern.pattern), pattern.flags))
    for pattern in PATTERNS
)


@settings(max_examples=300)
@given(MATCHING_TEXTS | ADVERSARIAL_TEXTS)
def test_prefilter_has_no_false_negatives(text):
    trigger_mask = PREFILTER.match_triggers(*encode_code_points([text])).item()
    for normalizer, accept_mask in PREFILTER.accept_masks.items():
        if normalizer.find_edits(text):
            assert trigger_mask & accept_mask, normalizer.find_edits.__name__


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "mac-roman"])
@pytest.mark.parametrize("text", ["déçu, größer, não ¿sí?", "it’s “ok – … 😡", "à"])
def test_analyze_texts_decodes_mojibake(text, encoding):
    assert join_tokens(text.encode().decode(encoding)) == join_tokens(text)


def test_analyze_texts_keeps_correct_text_with_mojibake_lead_chars():
    text = "NÃO IRMÃ, château, naïve, Åsa, âgé, aïeul, maïs…"
    assert join_tokens(text) == join_tokens(text, GLOVE_TOKENIZER)


@pytest.mark.parametrize("scale", ["5", "10", "100"])
def test_analyze_texts_finds_score_after_every_connector(scale):
    connectors = [
        "/",
        " / ",
        " out of a possible ",
        *(f" {connector} " for connector in scores._CONNECTORS),
    ]
    assert {join_tokens(f"{scale}{connector}{scale}".upper()) for connector in connectors} == {
        "score10"
    }


def test_analyze_texts_chains_normalizers():
    assert join_tokens("&lt;3 ２／１０ \\u2605\\u2606") == "❤ score2 score2"


@given(ADVERSARIAL_TEXTS)
def test_find_spans_returns_ordered_span_for_each_token(text):
    for tokenizer in (REVIEWS_TOKENIZER, GLOVE_TOKENIZER, SPACES_TOKENIZER):
        spans = tokenizer.find_spans(text).tolist()
        assert len(spans) == len(join_tokens(text, tokenizer).split())
        assert all(0 <= start < end <= len(text) for start, end in spans)
        assert spans == sorted(spans)


@given(ADVERSARIAL_TEXTS)
def test_analyze_texts_with_spaces_config_matches_lower_and_split(text):
    assert join_tokens(text, SPACES_TOKENIZER).split() == [
        word for word in text.lower().split() if word != "the"
    ]


@pytest.mark.parametrize("tokenizer", [REVIEWS_TOKENIZER, GLOVE_TOKENIZER])
def test_find_spans_indexes_source_text(tokenizer):
    text = "İ 😀 &#304; <a title='İİ'>Good</a> so"
    words = [text[start:end] for start, end in tokenizer.find_spans(text)]
    assert words == ["İ", "😀", "&#304;", "Good", "so"]


def test_find_spans_aligns_through_every_normalizer():
    words = ["ﬁne", "cafÃ©", "2 out of 10", "𝗻𝗼𝘁", ":-(", "lovethisplace", "★★☆☆☆", "good"]
    text = "\\n ".join(words)
    assert [text[start:end] for start, end in REVIEWS_TOKENIZER.find_spans(text)] == words


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "&",
        "<",
        "\u0301",
        "a\u0301",
        "\\",
        "★ ",
        "1/5 ",
        " of 5",
        ":(",
        "Ã",
        "goodso" * 7 + " ",
    ],
)
def test_encode_handles_long_adversarial_text(unit):
    assert 1 <= len(REVIEWS_TOKENIZER.encode([unit * (500_000 // len(unit))]).ids) <= 500_000
