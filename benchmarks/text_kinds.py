"""The cost of unusual texts, such as those with unknown words, relative to ordinary reviews."""

import csv
import random
import re
import string
from collections.abc import Callable
from functools import partial
from itertools import cycle

from benchmarks.server_launcher import PROJECT_ROOT
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import compute_medians, measure_seconds, run_interleaved
from benchmarks.workload import Workload

_TEXT_COUNT = 4000
_SHORT_TEXT_CHARS = 40
_REFERENCE_KIND = "Ordinary reviews"
_TRANSLATED_SENTENCES_PATH = PROJECT_ROOT / "recipe/data/sentences-other-languages.tsv"
_LATIN_TO_CYRILLIC = str.maketrans(string.ascii_lowercase, "абцдефгхийклмнопщрстувшжыз")
_LONG_WORD_PATTERN = re.compile(r"[a-z]{4,}")
_WORD_PATTERN = re.compile(r"[A-Za-z]+")

TextTransform = Callable[[str], str]


def benchmark_text_kinds(workload: Workload) -> None:
    predictor = workload.load_predictor()
    reviews = workload.sample_texts(_TEXT_COUNT)

    def measure_throughput(transform: TextTransform) -> float:
        # Each round generates new texts, so that a cache of spellings cannot hide their cost.
        texts = list(map(transform, reviews))
        return len(texts) / measure_seconds(lambda: predictor.predict(texts))

    transforms = _build_transforms(random.Random(0))
    samples = run_interleaved({k: partial(measure_throughput, t) for k, t in transforms.items()})
    print_table(
        f"`Predictor.predict` on {len(reviews):,} texts of each kind",
        ["Texts", "Texts a second", "Time relative to ordinary reviews"],
        (
            [kind, median, format_ratio(samples[_REFERENCE_KIND], samples[kind])]
            for kind, median in compute_medians(samples).items()
        ),
    )


def _build_transforms(rng: random.Random) -> dict[str, TextTransform]:
    """Every transform except truncation approximately preserves a review's length."""
    sentence_pools = cycle(_read_translated_sentences().values())

    def transpose_letters(match: re.Match[str]) -> str:
        word = match[0]
        index = rng.randrange(1, len(word) - 1)
        return word[:index] + word[index + 1] + word[index] + word[index + 2 :]

    def randomize_letters(match: re.Match[str]) -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=len(match[0])))

    def generate_foreign_text(review: str) -> str:
        sentences = next(sentence_pools)
        text = rng.choice(sentences)
        while len(text) < len(review):
            text += f" {rng.choice(sentences)}"
        return text

    return {
        _REFERENCE_KIND: lambda text: text,
        f"Truncated to {_SHORT_TEXT_CHARS} characters": lambda text: text[:_SHORT_TEXT_CHARS],
        "The six other languages": generate_foreign_text,
        # This substitutes for an unsupported language, of which the project has no texts.
        "English in Cyrillic letters": lambda text: text.lower().translate(_LATIN_TO_CYRILLIC),
        "Every long word misspelled": partial(_LONG_WORD_PATTERN.sub, transpose_letters),
        "Every long word random": partial(_LONG_WORD_PATTERN.sub, randomize_letters),
        "Every word random": partial(_WORD_PATTERN.sub, randomize_letters),
    }


def _read_translated_sentences() -> dict[str, list[str]]:
    """Return the recipe's sentences by language."""
    sentences: dict[str, list[str]] = {}
    with _TRANSLATED_SENTENCES_PATH.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            sentences.setdefault(row["language"], []).append(row["text"])
    return sentences
