"""The inference pipeline that the server, the command line and Python callers share."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, overload

import numpy as np

from .checkpoint import SHIPPED_CHECKPOINT_PATH, Checkpoint, resolve_checkpoint_path
from .config import MAX_TEXT_CHARS, NUM_CLASSES
from .engines import Engine, create_engine
from .errors import ParameterError, StarcastError
from .explain import ExplainedPrediction, Explanation
from .inputs import read_text, read_texts
from .predictions import Calibration, Prediction, PredictionBatch, TextPrediction
from .runtime.hardware import get_cpu_count
from .runtime.thread_pool import ThreadPool
from .sentence_plan import SentencePlan
from .star_mix import StarMix, normalize_star_mix
from .summary.dates import DateOrder, Period
from .text.abstention import AbstentionClassifier
from .text.tokenizer import Tokenizer, estimate_cost, split_by_chars

if TYPE_CHECKING:
    from .summary.summarizer import Summary


class _LoadOptions(NamedTuple):
    """The arguments of `load` as given. `auto` and None are resolved again after unpickling."""

    device: str
    engine: str
    threads: int | None
    star_mix: StarMix | None
    max_text_chars: int


class Predictor:
    """Rates reviews. It is thread-safe, fork-safe and picklable."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        engine: Engine,
        star_mix: StarMix | None = None,
        max_text_chars: int = MAX_TEXT_CHARS,
        threads: int = 1,
    ) -> None:
        self.id = checkpoint.id
        self.metadata = checkpoint.metadata
        self.vocab_size = len(checkpoint.words)
        self.engine = engine
        self.threads = threads
        self.max_text_chars = max_text_chars
        self.tokenizer = Tokenizer(self.metadata.text, checkpoint.words)
        star_mix = self.metadata.star_mix if star_mix is None else star_mix
        self.star_mix = normalize_star_mix(star_mix)
        checkpoint_mix = normalize_star_mix(self.metadata.star_mix)
        self._calibration = Calibration(self.metadata.temperature, checkpoint_mix)
        self._shift = self._calibration.compute_shift(star_mix)
        self._abstention_classifier = AbstentionClassifier(self.tokenizer, checkpoint)
        self._thread_pool = ThreadPool(threads)
        self._warm_up_texts = [" ".join(checkpoint.words[1:count]) for count in (8, 16, 32)]
        # The pickled state. `_checkpoint` is None for the shipped model.
        self._checkpoint: Checkpoint | None = checkpoint
        hashable_mix = star_mix if isinstance(star_mix, str) else tuple(map(float, star_mix))
        self._options = _LoadOptions(engine.device, engine.name, None, hashable_mix, max_text_chars)

    @classmethod
    def load(
        cls,
        checkpoint: str | Path | None = None,
        device: str = "auto",
        engine: str = "auto",
        *,
        star_mix: StarMix | None = None,
        threads: int | None = None,
        max_text_chars: int = MAX_TEXT_CHARS,
    ) -> Self:
        """Load a checkpoint, by default the shipped one, and check that its engine runs."""
        if threads is not None and threads < 0:
            raise ParameterError("threads", threads, "must be 1 or more, or unset for every core")
        path = resolve_checkpoint_path(checkpoint)
        options = _LoadOptions(device, engine, threads, star_mix, max_text_chars)
        return cls._from_checkpoint(Checkpoint.load(path), path == SHIPPED_CHECKPOINT_PATH, options)

    @classmethod
    def _from_checkpoint(
        cls, checkpoint: Checkpoint, is_shipped: bool, options: _LoadOptions
    ) -> Self:
        thread_count = options.threads or get_cpu_count()
        shape = checkpoint.metadata.shape
        weights = checkpoint.weights
        engine = create_engine(shape, weights, options.device, options.engine, thread_count)
        predictor = cls(checkpoint, engine, options.star_mix, options.max_text_chars, thread_count)
        predictor._checkpoint = None if is_shipped else checkpoint
        predictor._options = options._replace(star_mix=predictor._options.star_mix)
        predictor.predict_batch(predictor._warm_up_texts)
        return predictor

    def __reduce__(self) -> tuple[Callable[..., Predictor], tuple[object, ...]]:
        """Pickle the shipped model by id and any other by value, with no path or compiled code."""
        return _unpickle_predictor, (type(self), self.id, self._checkpoint, self._options)

    def release_checkpoint(self) -> None:
        """Free the checkpoint's word lists, which only pickling needs."""
        self._checkpoint = None

    def warm_up(self) -> None:
        """Compile every stage, with those for unknown words that `load` defers, or raise."""
        self.predict_batch([text + " zqxjzqxj" * 4 for text in self._warm_up_texts])

    @overload
    def predict(
        self, texts: Iterable[str | None], *, sentences: Literal[True]
    ) -> list[TextPrediction]: ...

    @overload
    def predict(
        self, texts: Iterable[str | None], *, sentences: bool = False
    ) -> list[Prediction]: ...

    def predict(
        self, texts: Iterable[str | None], *, sentences: bool = False
    ) -> Sequence[Prediction]:
        """Return a prediction for each text, in order. `sentences` adds one for each sentence."""

        def predict_chunk(chunk: Sequence[str | None]) -> Sequence[Prediction]:
            if not sentences:
                return list(starmap(Prediction, self._predict_chunk(chunk).to_tuples()))
            plan = self.plan_sentences(chunk)
            return list(plan.iter_predictions(self._predict_chunk(plan.texts)))

        return list(chain.from_iterable(self._map_chunks(predict_chunk, read_texts(texts))))

    def predict_columns(
        self, texts: Iterable[str | None], *, probabilities: bool = False
    ) -> dict[str, Any]:
        """Return the `predicted_*` columns, for a pandas, polars or Arrow table."""
        columns = self.predict_batch(read_texts(texts)).to_columns(probabilities)
        if type(texts).__module__.startswith("polars."):
            # Older versions of polars ignore a NumPy mask, so convert through Arrow.
            import pyarrow as pa

            series_type: Any = type(texts)
            return {name: series_type(name, pa.array(column)) for name, column in columns.items()}
        return columns

    def explain(self, text: str | None) -> ExplainedPrediction:
        """Return the prediction for `text`, with a weight for each of its words."""
        explanation = self.plan_explanation(read_text(text, "the text") or "")
        batch = self.predict_batch(explanation.variants)
        return ExplainedPrediction(*batch[:1].to_tuples()[0], explanation.compute_spans(batch))

    def summarize(
        self,
        texts: Iterable[str | None],
        groups: Iterable[object] | None = None,
        *,
        dates: Iterable[object] | None = None,
        period: Period = "month",
        date_order: DateOrder | None = None,
        stars: Iterable[object] | None = None,
    ) -> "Summary":  # noqa: UP037 - unquoted, it would make `inspect.signature` fail.
        """Return the mean and distribution of stars, and the recurring complaints and praise.

        `groups`, `dates` and `stars` have one value for each text. Each group is also summarized,
        `dates` add a trend by `period`, and `stars` are the authors' own ratings, where known.
        """
        from .summary.summarizer import summarize

        return summarize(
            self,
            read_texts(texts),
            groups,
            dates=dates,
            period=period,
            date_order=date_order,
            stars=stars,
        )

    def plan_explanation(self, text: str) -> Explanation:
        if len(text) > self.max_text_chars:
            return Explanation(text, passages=[], variants=[text])
        return Explanation.from_tokenizer(self.tokenizer, text)

    def plan_sentences(self, texts: Sequence[str | None]) -> SentencePlan:
        return SentencePlan.from_texts(texts, self.max_text_chars)

    def predict_batch(self, texts: Sequence[str | None]) -> PredictionBatch:
        """Return the results of `predict` as arrays, without validating `texts`."""
        return PredictionBatch.from_chunks(self._map_chunks(self._predict_chunk, texts))

    def _map_chunks[Result](
        self, func: Callable[[Sequence[str | None]], Result], texts: Sequence[str | None]
    ) -> list[Result]:
        """Each thread runs every stage on its own chunks, so Python overlaps with the engine."""
        min_chars, max_chars = self.engine.chunk_chars
        total_chars = sum(map(estimate_cost, texts))
        if total_chars < 2 * min_chars:
            return [func(texts)]
        thread_count = min(self._thread_pool.available_count, total_chars // min_chars)
        chunks = split_by_chars(texts, min(total_chars // thread_count + 1, max_chars))
        return self._thread_pool.map(func, list(chunks))

    def _predict_chunk(self, inputs: Sequence[str | None]) -> PredictionBatch:
        texts = [text if text and len(text) <= self.max_text_chars else "" for text in inputs]
        tokens, reasons = self._abstention_classifier.encode_texts(texts)
        logits = self.engine.compute_logits(tokens)
        if logits.shape[1] > NUM_CLASSES:
            # These rows keep their star logits, which `explain` reads from a text's variants.
            for index in np.flatnonzero(logits[:, NUM_CLASSES] > 0).tolist():
                reasons[index] = reasons[index] or "no_opinion"
            logits = logits[:, :NUM_CLASSES].copy()
        for index, reason in enumerate(reasons):
            if reason in ("empty", "unknown_words"):
                logits[index] = 0
                reasons[index] = "too_long" if inputs[index] and not texts[index] else reason
        return PredictionBatch.from_logits(logits, reasons, self._calibration, self._shift)


# Process pools and Spark send the same pickle with every task, so the last result is cached.
_unpickle_cache: dict[object, Predictor] = {}


def _unpickle_predictor(
    cls: type[Predictor], model_id: str, checkpoint: Checkpoint | None, options: _LoadOptions
) -> Predictor:
    cache_key = cls, model_id, options
    if cached := _unpickle_cache.get(cache_key):
        return cached
    loaded = checkpoint or Checkpoint.load(SHIPPED_CHECKPOINT_PATH)
    if loaded.id != model_id:
        raise StarcastError(
            f"this Predictor was pickled with the shipped model {model_id}, but {loaded.id} is"
            " installed here: install the same version of Starcast on both machines"
        )
    predictor = cls._from_checkpoint(loaded, checkpoint is None, options)
    if model_id != Checkpoint.id:  # All unsaved checkpoints share the default id.
        _unpickle_cache.clear()
        _unpickle_cache[cache_key] = predictor
    return predictor
