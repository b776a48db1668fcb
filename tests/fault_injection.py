"""The real command line, with an engine that fails when it sees a trigger text.

Each worker imports this file too, so the patches are applied on import.
"""

import ctypes
import os
import time
from pathlib import Path

from starcast.app.cli.main import main
from starcast.model.predictor import Predictor

original_predict_batch = Predictor.predict_batch


def raise_device_error(_argument):
    raise RuntimeError("the device is lost")


def predict_batch_with_faults(self, texts):
    if "RAISE" in texts:  # One request fails.
        raise RuntimeError("an engine error")
    if "DIE" in texts:  # The batcher's thread exits.
        raise SystemExit
    if "BREAK" in texts:  # Every later request fails.
        self.engine.compute_logits = raise_device_error
    if "FREEZE" in texts:  # The whole worker hangs, because this call holds the GIL.
        ctypes.PyDLL(None).sleep(300)
    for text in texts:
        if text and text.startswith("HOLD "):  # The engine blocks until this file is deleted.
            flag_path = Path(text.removeprefix("HOLD "))
            flag_path.touch()
            while flag_path.exists():
                time.sleep(0.01)
    return original_predict_batch(self, texts)


def simulate_gpus(gpu_count, unsupported_index):
    """Run the CPU kernel for each GPU, under that GPU's device name."""
    from starcast.app.process import placement
    from starcast.model import engines, predictor

    def probe_gpu(index):
        return "the card is too old" if index == unsupported_index else None

    def create_engine(config, weights, device, _engine_name, thread_count):
        engine = engines.create_engine(config, weights, "cpu", "kernel", thread_count)
        engine.device = device
        return engine

    for module in (engines, placement):
        module.get_gpu_count = lambda: gpu_count
        module.probe_gpu = probe_gpu
    predictor.create_engine = create_engine


if __name__ in ("__main__", "__mp_main__"):
    Predictor.predict_batch = predict_batch_with_faults
    # While the file that this variable names exists, a new worker fails its warm-up.
    if (flag_name := os.environ.get("NO_START_WHILE")) and Path(flag_name).exists():
        Predictor.warm_up = raise_device_error
    if "FAKE_GPUS" in os.environ:
        simulate_gpus(int(os.environ["FAKE_GPUS"]), int(os.environ.get("OLD_GPU", -1)))
if __name__ == "__main__":
    main()
