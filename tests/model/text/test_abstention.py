"""Language detection with the shipped vocabulary. These texts are model-written."""

import pytest

from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH, Checkpoint
from starcast.model.text.abstention import AbstentionClassifier

ENGLISH = "The courier was late again and nobody answered my emails."
POLISH = "Kurier znowu się spóźnił i nikt nie odpowiedział na moje wiadomości."


@pytest.mark.parametrize(
    ("text", "excerpt"),
    [
        (f"(Translated by Google) {ENGLISH}\n\n(Original)\n{POLISH}", ENGLISH),
        (f"{POLISH}\n\n(Translated by Google)\n{ENGLISH}", ENGLISH),
        (f"{POLISH} {ENGLISH}", ENGLISH),
        ("Ужасная гостиница, грязно / Awful hotel, very dirty", "Awful hotel, very dirty"),
        ("Sehr nett und schnell (Çok nazik, hızlı, teşekkürler)", "Sehr nett und schnell"),
    ],
)
def test_predict_rates_supported_part_of_bilingual_text(shipped_predictor, text, excerpt):
    predictions = shipped_predictor.predict(["Good", text, POLISH, excerpt])
    assert [prediction.reason for prediction in predictions] == [None, None, "unknown_words", None]
    assert predictions[1] == predictions[3]


@pytest.mark.parametrize(
    "text",
    [
        f"{POLISH} Super. {POLISH}",
        f"{POLISH} (thank you)",
        "Produsul a sosit stricat. Nu recomand acest magazin. Foarte dezamăgit.",
        "TO JEST ZŁY SKLEP",
        "2つの商品が壊れていました",
    ],
)
def test_predict_rejects_mostly_foreign_text(shipped_predictor, text):
    assert shipped_predictor.predict([text])[0].reason == "unknown_words"


@pytest.mark.parametrize(
    "text",
    ["GVA-TLL on E195-E2. Awful crew.", "OSL-BGO. Awful", "rtx4070ti and x670e: great", "😝", "😚"],
)
def test_predict_rates_text_with_codes_or_rare_emoji(shipped_predictor, text):
    assert shipped_predictor.predict([text])[0].stars


def test_encode_texts_gives_engine_no_tokens_of_foreign_text(shipped_predictor):
    checkpoint = Checkpoint.load(SHIPPED_CHECKPOINT_PATH)
    classifier = AbstentionClassifier(shipped_predictor.tokenizer, checkpoint)
    tokens, reasons = classifier.encode_texts(["Ãþ¶Ã÷ð" * 100, "very good", POLISH])
    assert reasons == ["unknown_words", None, "unknown_words"]
    assert tokens.lengths.tolist() == [0, 2, 0]
