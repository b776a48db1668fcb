"""Draws one round of the student's training texts."""

import random
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recipe.corpus import (
    BASE_DOMAIN_WEIGHTS,
    NEW_DOMAIN_WEIGHTS,
    SPLICE_DOMAIN_WEIGHTS,
    compute_sampling_weights,
    find_labelled_clauses,
    sample_excerpt,
    sample_indices,
)
from recipe.glossary import LANGUAGES, read_glossary, translate_with_glossary
from recipe.soft_labels import (
    LabelledTexts,
    compute_softmax,
    label_clauses,
    label_excerpts,
    label_reviews,
    label_synthetic,
)
from recipe.synthetic import PERSON_NOUN, add_identity, generate_examples, insert_identity
from starcast import Predictor
from starcast.model.types import Float64Array

# The number of texts of each kind in a round of scale 1.
_TEXT_COUNTS = {
    "base_domains": 52_000,
    "new_domains": 10_000,
    "native": 20_000,
    "titles": 6_000,
    "excerpts": 12_000,
    "splices": 24_000,
    "clauses": 24_000,
    "translations": 12_000,
    "identities": 10_000,
    "synthetic": 22_000,
    "no_opinion": 10_000,
    "teacher": 60_000,
}
_DOMAIN_WEIGHTS = {
    "base_domains": BASE_DOMAIN_WEIGHTS,
    "new_domains": NEW_DOMAIN_WEIGHTS,
    "splices": SPLICE_DOMAIN_WEIGHTS,
}
_NEW_DOMAIN_AUTHOR_WEIGHT = 0.6  # The base model is biased on domains that it has not seen.
_SECOND_MODEL_WEIGHT = 0.45
_SECOND_MODEL_DOMAINS = ["apps", "hotels", "restaurants"]  # On products, the base alone is better.
_MAX_REVIEW_CHARS = 1500
_MAX_TRANSLATED_CHARS = 400
_MAX_IDENTITY_CHARS = 120
_MAX_INSERTION_CHARS = 200
_TITLE_PROBABILITY = 0.25
_QUESTION_START = re.compile(r"(?:wh\w+|how|is|are|can|could|do|does|did|will|would|should)\b")


@dataclass(frozen=True)
class Mixture:
    reviews: pd.DataFrame
    no_opinion: pd.DataFrame
    base: Predictor
    second_model: Predictor | None  # Averaged with `base` on English reviews of some domains.
    teacher_labels: pd.DataFrame | None
    author_weight: float  # The weight of the author's stars in a review's label.

    def draw_round(self, scale: float, seed: int) -> LabelledTexts:
        """`scale` multiplies every text count."""
        counts = {kind: max(round(scale * count), 2) for kind, count in _TEXT_COUNTS.items()}
        rng = np.random.default_rng(seed)
        text_rng = random.Random(seed)
        clauses = self._clauses.iloc[rng.permutation(len(self._clauses))[: counts["clauses"]]]
        labelled_clauses = label_clauses(clauses, self._predict(clauses))
        is_english = clauses["language"] == "en"
        english = LabelledTexts.concatenate(
            [self._draw_english(counts, rng, text_rng), labelled_clauses.select(list(is_english))]
        )
        untranslated = english.sample(counts["translations"], _MAX_TRANSLATED_CHARS, rng)
        glossaries = [read_glossary(language) for language in LANGUAGES]
        translations = [
            translate_with_glossary(text, text_rng.choice(glossaries), text_rng)
            for text in untranslated.texts
        ]
        # Counterfactual augmentation: a text keeps its label when an identity is added to it.
        originals = english.sample(counts["identities"], _MAX_IDENTITY_CHARS, rng)
        counterfactuals = [add_identity(text, "en", text_rng) for text in originals.texts]
        with_person = english.select(
            [
                len(text) <= _MAX_INSERTION_CHARS and bool(PERSON_NOUN.search(text))
                for text in english.texts
            ]
        )
        insertions = [insert_identity(text, text_rng) for text in with_person.texts]
        no_opinion = self._draw_no_opinion(counts["no_opinion"], rng, text_rng)
        return LabelledTexts.concatenate(
            [
                english,
                replace(untranslated, texts=translations),
                replace(originals, texts=counterfactuals),
                replace(with_person, texts=insertions),
                labelled_clauses.select(list(~is_english)),
                self._draw_native(counts["native"], rng, text_rng),
                label_synthetic(no_opinion),
                label_synthetic(generate_examples(counts["synthetic"], text_rng)),
            ]
        )

    @cached_property
    def _clauses(self) -> pd.DataFrame:
        return find_labelled_clauses(self.reviews)

    @cached_property
    def _sampling_weights(self) -> dict[str, Float64Array]:
        """For each kind, a weight for each row of `reviews`."""
        reviews = self.reviews
        is_short = reviews["text"].str.len() <= _MAX_REVIEW_CHARS
        is_english = (reviews["language"] == "en") & is_short
        is_native = (reviews["language"] != "en") & is_short
        english = reviews[is_english]
        weights = {kind: np.zeros(len(reviews)) for kind in _DOMAIN_WEIGHTS}
        for kind, domain_weights in _DOMAIN_WEIGHTS.items():
            weights[kind][is_english] = compute_sampling_weights(english, domain_weights)
        weights["excerpts"] = weights["base_domains"] + weights["new_domains"] / 3
        has_title = (reviews["title"] != "") & ~reviews["title"].str.endswith("...")
        weights["titles"] = weights["base_domains"] * has_title.to_numpy()
        # Stars are balanced within a language, whose weight is the square root of its size.
        language_size = reviews.groupby("language")["stars"].transform("size")
        star_size = reviews.groupby(["language", "stars"])["stars"].transform("size")
        weights["native"] = np.asarray(is_native * np.sqrt(language_size) / star_size)
        return weights

    def _sample_reviews(self, kind: str, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.reviews.iloc[sample_indices(self._sampling_weights[kind], count, rng)]

    def _predict(self, reviews: pd.DataFrame) -> Float64Array:
        return self.base.predict_batch(reviews["text"].tolist()).probabilities

    def _draw_english(
        self, counts: dict[str, int], rng: np.random.Generator, text_rng: random.Random
    ) -> LabelledTexts:
        base_domains, new_domains, titled, excerpted, spliced = (
            self._sample_reviews(kind, counts[kind], rng)
            for kind in ("base_domains", "new_domains", "titles", "excerpts", "splices")
        )
        base_domains = _add_titles(base_domains, rng)
        probabilities = self._predict(base_domains)
        if self.second_model:
            mask = base_domains["domain"].isin(_SECOND_MODEL_DOMAINS).to_numpy()
            second = self.second_model.predict_batch(base_domains["text"][mask].tolist())
            probabilities[mask] += _SECOND_MODEL_WEIGHT * (
                second.probabilities - probabilities[mask]
            )
        new_domains = _add_roles(new_domains, rng)
        titles = titled.assign(text=titled["title"])
        excerpts = pd.concat(
            [titles, _cut_excerpts(excerpted, text_rng), _splice_reviews(spliced, text_rng)]
        )
        new_domain_weight = max(self.author_weight, _NEW_DOMAIN_AUTHOR_WEIGHT)
        parts = [
            label_reviews(base_domains, probabilities, self.author_weight),
            label_reviews(new_domains, self._predict(new_domains), new_domain_weight),
            label_excerpts(excerpts, self._predict(excerpts)),
        ]
        if self.teacher_labels is not None:
            rows = rng.permutation(len(self.teacher_labels))[: counts["teacher"]]
            labelled = self.teacher_labels.iloc[rows]
            logits = np.stack(labelled["logits"].tolist())
            parts.append(label_excerpts(labelled, compute_softmax(logits)))
        return LabelledTexts.concatenate(parts)

    def _draw_native(
        self, count: int, rng: np.random.Generator, text_rng: random.Random
    ) -> LabelledTexts:
        """Draw reviews, and an excerpt of every second one. Half of those gain an identity."""
        reviews = self._sample_reviews("native", count, rng)
        excerpts = _cut_excerpts(reviews.iloc[::2], text_rng)
        labelled = label_excerpts(excerpts, self._predict(excerpts))
        texts = [
            add_identity(text, language, text_rng) if text_rng.random() < 0.5 else text
            for text, language in zip(labelled.texts, excerpts["language"], strict=True)
        ]
        whole = label_reviews(reviews, self._predict(reviews), self.author_weight)
        return LabelledTexts.concatenate([whole, replace(labelled, texts=texts)])

    def _draw_no_opinion(
        self, count: int, rng: np.random.Generator, text_rng: random.Random
    ) -> pd.DataFrame:
        """Draw statements and requests, alone and in runs, with varied final punctuation."""
        group_size = self.no_opinion.groupby(["language", "kind"])["text"].transform("size")
        indices = sample_indices(np.asarray(group_size**-0.35, np.float64), count, rng)
        sample = self.no_opinion.iloc[indices].sort_values(["language", "kind"], kind="stable")
        sentences = [_vary_punctuation(text, text_rng) for text in sample["text"]]
        texts = [
            " ".join(sentences[index : index + text_rng.choice([1, 1, 1, 1, 1, 1, 2, 3, 5])])
            for index in range(len(sentences))
        ]
        return pd.DataFrame({"text": texts, "stars": 0})


def _cut_excerpts(reviews: pd.DataFrame, rng: random.Random) -> pd.DataFrame:
    return reviews.assign(text=[sample_excerpt(text, rng) for text in reviews["text"]])


def _splice_reviews(reviews: pd.DataFrame, rng: random.Random) -> pd.DataFrame:
    """Give each review a new text: excerpts of random reviews with its domain and its stars."""

    def splice_texts(texts: pd.Series[str]) -> list[str]:
        sources = texts.tolist()
        return [
            " ".join(sample_excerpt(rng.choice(sources), rng) for _ in range(rng.randint(2, 5)))
            for _ in sources
        ]

    return reviews.assign(text=reviews.groupby(["domain", "stars"])["text"].transform(splice_texts))


def _add_titles(reviews: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    selected = (reviews["title"] != "") & (rng.random(len(reviews)) < _TITLE_PROBABILITY)
    titled = reviews["title"] + ". " + reviews["text"]
    return reviews.assign(text=np.where(selected, titled, reviews["text"]))


def _add_roles(reviews: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Write most two-line employer reviews as the file readers join pros and cons columns."""
    has_two_lines = (reviews["domain"] == "employers") & (reviews["text"].str.count("\n") == 1)
    selected = has_two_lines & (rng.random(len(reviews)) < 0.7)
    with_roles = "Pros: " + reviews["text"].str.replace("\n", "\nCons: ")
    return reviews.assign(text=np.where(selected, with_roles, reviews["text"]))


def _vary_punctuation(text: str, rng: random.Random) -> str:
    """The requests have no final punctuation and the statements always do, which would be a cue."""
    text = text.removesuffix(".")
    if not text[-1:].isalnum():
        return text
    mark = "?" if _QUESTION_START.match(text) else "."
    return text + rng.choice([mark, mark, ""])
