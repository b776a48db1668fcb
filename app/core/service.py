"""The state that all the requests of one worker share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from ..metrics import Metrics
from ..settings import Settings
from .admission import AdmissionController
from .batcher import Batcher
from .model_reloader import ModelReloader

# A small request waits for at most one batch, which takes about 10 ms on one core.
_CPU_BATCH_CHARS = 1 << 17
_GPU_BATCH_CHARS = 1 << 20


class Service:
    def __init__(self, settings: Settings, metrics: Metrics, reloader: ModelReloader) -> None:
        self.settings = settings
        self.metrics = metrics
        self.reloader = reloader
        engine = reloader.predictor.engine
        default_chars = _CPU_BATCH_CHARS if engine.device == "cpu" else _GPU_BATCH_CHARS
        self.batch_chars = settings.max_batch_chars or default_chars
        self.batcher = Batcher(engine.max_concurrency, self.batch_chars, settings, metrics)
        self.admission = AdmissionController(settings.max_queue_bytes)
        # Summaries hold the GIL, so a second thread would only slow the event loop.
        self.summary_executor = ThreadPoolExecutor(1, "summaries")
        self.is_stopping = False  # True after SIGTERM. Readiness then fails.
        self._throttle_lock = asyncio.Lock()

    async def yield_event_loop(self) -> None:
        """Call before blocking work. At most one caller resumes in each event loop iteration."""
        async with self._throttle_lock:
            await asyncio.sleep(0)

    def close(self) -> None:
        self.batcher.close()
        self.summary_executor.shutdown(wait=False)
        self.metrics.flush()
