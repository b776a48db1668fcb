"""A `Predictor` in other processes: after a fork, and through a pickle."""

import os
import pickle
import subprocess
import sys

import pytest

from starcast import Predictor, StarcastError
from starcast.model import predictor as predictor_module
from starcast.model.checkpoint import Checkpoint
from starcast.model.engines import create_engine
from tests import factories

TEXTS = [text for text, _ in factories.generate_reviews(50)]

# SIGALRM kills a child that hangs, which fails the test.
FORK_DURING_INFERENCE_SCRIPT = """
import os, signal, sys, threading
import numpy as np
from starcast import Predictor

def load_predictor():
    return Predictor.load(device="cpu", engine=sys.argv[1], threads=2)

predictor = load_predictor()
texts = ["The room was lovely, but the breakfast was cold. " * 5] * 100
expected = predictor.predict_batch(texts).table
stop_event = threading.Event()

def predict_until_stopped():
    while not stop_event.is_set():
        assert np.allclose(predictor.predict_batch(texts).table, expected, atol=1e-4)

def predict_in_child(load=False):
    if not (child_pid := os.fork()):
        signal.alarm(60)
        child_predictor = load_predictor() if load else predictor
        os._exit(not np.allclose(child_predictor.predict_batch(texts).table, expected, atol=1e-4))
    assert os.waitpid(child_pid, 0)[1] == 0

predict_in_child()
predict_in_child(load=True)
thread = threading.Thread(target=predict_until_stopped, daemon=True)
thread.start()
for _ in range(5):
    predict_in_child()
assert thread.is_alive()
stop_event.set()
thread.join()
"""

FORK_DURING_COMPILATION_SCRIPT = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from starcast.model.runtime.jit import jit_cached

def hold_compiler_lock():
    with global_compiler_lock:
        lock_acquired.set()
        time.sleep(0.5)

lock_acquired = threading.Event()
threading.Thread(target=hold_compiler_lock).start()
lock_acquired.wait()
if not (child_pid := os.fork()):
    signal.alarm(60)
    os._exit(jit_cached(lambda x: x - 1)(1))
assert os.waitpid(child_pid, 0)[1] == 0
"""

PROCESS_POOL_SCRIPT = """
import multiprocessing, sys
from starcast import Predictor

predictor = Predictor.load(device="cpu", threads=2)
chunks = [[f"Loved it, {n} times. " * 20] * 100 for n in range(4)]
expected = [predictor.predict(chunk) for chunk in chunks]
with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
    assert pool.map_async(predictor.predict, chunks, 1).get(120) == expected
"""

requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def run_script(script, *arguments):
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@requires_fork
@pytest.mark.parametrize("engine", ["kernel", "torch"])
def test_predict_works_in_child_forked_during_inference(engine):
    run_script(FORK_DURING_INFERENCE_SCRIPT, engine)


@requires_fork
def test_jit_works_in_child_forked_during_compilation():
    run_script(FORK_DURING_COMPILATION_SCRIPT)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=requires_fork), "spawn"])
def test_predict_in_process_pool_matches_parent(method):
    run_script(PROCESS_POOL_SCRIPT, method)


def test_pickle_of_shipped_model_is_small_and_keeps_options():
    predictor = Predictor.load("shipped", "cpu", star_mix=[3, 1, 1, 2, 7], max_text_chars=25)
    pickled = pickle.dumps(predictor)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).predict(TEXTS) == predictor.predict(TEXTS)
    assert pickle.loads(pickled) is pickle.loads(pickled)  # It is not loaded again for each task.


def test_pickle_embeds_custom_checkpoint(small_checkpoint_path):
    predictor = Predictor.load(small_checkpoint_path, "cpu")
    file_size = small_checkpoint_path.stat().st_size
    small_checkpoint_path.unlink()
    pickled = pickle.dumps(predictor)
    assert len(pickled) < file_size + 5000
    copy = pickle.loads(pickled)
    assert (copy.id, copy.predict(TEXTS)) == (predictor.id, predictor.predict(TEXTS))


def test_unpickle_distinguishes_unsaved_checkpoints():
    def build_predictor(checkpoint: Checkpoint):
        config = checkpoint.metadata.shape
        return Predictor(checkpoint, create_engine(config, checkpoint.weights, "cpu", "kernel", 1))

    for predictor in [
        build_predictor(factories.create_random_checkpoint(seed=seed)) for seed in (1, 2)
    ]:
        assert pickle.loads(pickle.dumps(predictor)).predict(TEXTS) == predictor.predict(TEXTS)


def test_unpickle_rejects_different_shipped_model(
    shipped_predictor, small_checkpoint_path, monkeypatch
):
    pickled = pickle.dumps(shipped_predictor)
    monkeypatch.setattr(predictor_module, "SHIPPED_CHECKPOINT_PATH", small_checkpoint_path)
    monkeypatch.setattr(predictor_module, "_unpickle_cache", {})
    with pytest.raises(StarcastError, match="install the same version"):
        pickle.loads(pickled)
