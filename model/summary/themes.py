"""Finds the complaints and the praise that recur in the clauses of a set of reviews."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, compress, islice, pairwise, starmap

import numpy as np

from ..config import NUM_CLASSES
from ..predictions import BatchPredictor, PredictionBatch
from ..types import Float64Array
from .lexicon import EXCESS, LANGUAGES, NEGATIVE, POSITIVE
from .phrase_index import MAX_REVIEWS, PhraseIndex
from .phrases import CLAUSE_SEPARATOR, PhraseAnalyzer
from .ranking import Candidate, PhraseRanker
from .review_store import GroupIds, ReviewStore, StoredReview
from .trends import Change, PeriodCounts

# A clause's polarity is its expected stars minus 3, blended with that of its review: "It came on
# Friday" leans one way in an angry review, and the other way in a satisfied one.
_REVIEW_WEIGHT = 0.25
_MAX_NEGATIVE_POLARITY = 0.0
_MIN_POSITIVE_POLARITY = 0.4
_SARCASM_POLARITY = -0.5  # Praise in a review below this is ignored: "Thanks for the delay".
_NEUTRAL_WORDING_POLARITY = 0.25  # A few neutral words, rated alone, lean positive.
_SAMPLE_SIZE = 20_000  # Phrases are selected from about this many reviews, and then counted in all.
_COUNTING_BATCH_SIZE = 2000
_MAX_ROWS = 20
_GROWTH_Z_SCORE = 2.0


@dataclass(frozen=True)
class Theme:
    """A complaint, or an item of praise."""

    phrase: str
    count: int  # The reviews that have the phrase, in any form, in a clause of its polarity.
    share: float  # `count` as a fraction of all reviews.
    growth: float | None  # `share` from `change.since` on, minus `share` before it.
    quote: str  # The first of `quotes`.
    quotes: list[str]
    rows: list[int]  # Zero-based indices in the input. They include the quoted reviews.


class Split:
    """Divides the dated reviews at a change point. Index 0 is the earlier side, and 1 the later."""

    def __init__(
        self, change: Change, periods: PeriodCounts, date_ids: dict[str, list[int]]
    ) -> None:
        """`date_ids` has those of each period."""
        self.is_decline = change.is_decline
        names = list(periods)
        sides = names[: names.index(change.since)], names[names.index(change.since) :]
        self.review_counts = [sum(periods[name].total() for name in side) for side in sides]
        self._date_ids = [[i for name in side for i in date_ids[name]] for side in sides]

    def compute_growth(self, counts_by_date_id: Counter[int]) -> float:
        counts = [sum(counts_by_date_id[i] for i in side) for side in self._date_ids]
        earlier_share, later_share = np.divide(counts, self.review_counts).tolist()
        return float(round(later_share - earlier_share, 4))


def encode_clauses(clauses: list[list[str]], batch: PredictionBatch) -> Iterator[list[bytes]]:
    """Yield the text column and the strength column of `ReviewStore`, for each polarity.

    `batch` has the reviews, and then the clauses of each review that has several.
    """
    clause_counts = np.fromiter(map(len, clauses), np.int64, len(clauses))
    review_indices = np.repeat(np.arange(len(clauses)), clause_counts)
    # An abstention is NaN, which is neither negative nor positive.
    batch_polarities = np.where(batch.rated, _compute_polarities(batch), np.nan)
    review_polarities = batch_polarities[review_indices]
    polarities = review_polarities.copy()
    polarities[clause_counts[review_indices] > 1] = batch_polarities[len(clauses) :]
    polarities += _REVIEW_WEIGHT * (review_polarities - polarities)
    is_negative = polarities < _MAX_NEGATIVE_POLARITY
    is_positive = (polarities > _MIN_POSITIVE_POLARITY) & (review_polarities >= _SARCASM_POLARITY)
    encoded = [clause.encode(errors="replace") for clause in chain.from_iterable(clauses)]
    for mask in is_negative, is_positive:
        texts = list(compress(encoded, mask.tolist()))
        strengths = (100 * np.abs(polarities[mask])).astype(np.uint8).tobytes()
        offsets = review_indices[mask].searchsorted(np.arange(len(clauses) + 1))
        slices = list(starmap(slice, pairwise(offsets.tolist())))
        yield [CLAUSE_SEPARATOR.join(texts[review]) for review in slices]
        yield [strengths[review] for review in slices]


class ThemeFinder:
    def __init__(self, predictor: BatchPredictor, store: ReviewStore) -> None:
        self._predictor = predictor
        self._store = store
        self._analyzers = {language: PhraseAnalyzer(language) for language in LANGUAGES}

    def find_themes(
        self, group_ids: GroupIds, review_count: int, split: Split | None
    ) -> Iterator[list[Theme]]:
        """Yield the complaints and then the praise of a group of `review_count` reviews."""
        fraction = min(_SAMPLE_SIZE / review_count, 1)
        samples = {
            sign: self._build_index(self._store.iter_reviews(group_ids, sign, fraction))
            for sign in (-1, 1)
        }
        for sign, sample in samples.items():
            excluded_stems = (POSITIVE,) if sign < 0 else (NEGATIVE, EXCESS)
            predict_strength = partial(self._predict_strength, sign)
            ranker = PhraseRanker(sample, samples[-sign], excluded_stems, predict_strength)
            candidates = ranker.select_phrases(review_count * fraction)
            reviews = self._store.iter_reviews(group_ids, sign)
            batches = batched(reviews, _COUNTING_BATCH_SIZE, strict=False)
            indexes = [sample] if fraction == 1 else map(self._build_index, batches)
            date_counts = {candidate.key: Counter[int]() for candidate in candidates}
            for index in indexes if candidates else ():
                for key, counts in date_counts.items():
                    counts.update(review.date_id for review in index.find_reviews(key))
            themes = [
                _build_theme(ranker, candidate, date_counts[candidate.key], review_count, split)
                for candidate in candidates
            ]
            themes.sort(key=lambda theme: -theme.count)
            if sign < 0 and split and split.is_decline:
                themes.sort(key=lambda theme: -_get_significant_growth(theme, split))
            yield themes

    def _build_index(self, reviews: Iterable[StoredReview]) -> PhraseIndex:
        return PhraseIndex(list(islice(reviews, MAX_REVIEWS)), self._analyzers)

    def _predict_strength(self, sign: int, wording: str) -> float:
        [polarity] = _compute_polarities(self._predictor.predict_batch([wording]))
        return sign * float(polarity - _NEUTRAL_WORDING_POLARITY)


def _build_theme(
    ranker: PhraseRanker,
    candidate: Candidate,
    counts_by_date_id: Counter[int],
    review_count: int,
    split: Split | None,
) -> Theme:
    quotes = ranker.select_quotes(candidate)
    matches = sorted(review.row_index for review in ranker.index.find_reviews(candidate.key))
    return Theme(
        phrase=ranker.find_wording(candidate.spans),
        count=counts_by_date_id.total(),
        share=round(counts_by_date_id.total() / review_count, 4),
        growth=split.compute_growth(counts_by_date_id) if split else None,
        quote=next(iter(quotes)),
        quotes=list(quotes),
        rows=sorted(list(dict.fromkeys([*quotes.values(), *matches]))[:_MAX_ROWS]),
    )


def _get_significant_growth(theme: Theme, split: Split) -> float:
    """Return `theme.growth`, or 0 if it is negative or within sampling error."""
    variance = theme.share * (1 - theme.share) * sum(1 / count for count in split.review_counts)
    growth = theme.growth or 0.0
    return growth if growth > _GROWTH_Z_SCORE * math.sqrt(variance) else 0.0


def _compute_polarities(batch: PredictionBatch) -> Float64Array:
    return batch.uniform_probabilities @ np.arange(1.0, NUM_CLASSES + 1) - 3
