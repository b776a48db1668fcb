import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from starcast import Predictor, StarcastError
from starcast.model.checkpoint import FORMAT_VERSION, SHIPPED_CHECKPOINT_PATH, Checkpoint
from tests.factories import VOCABULARY, create_random_checkpoint
from tests.servers import DATA_DIRECTORY


def test_checkpoint_round_trips(small_checkpoint_path):
    saved = replace(create_random_checkpoint(), foreign_words={"bagus": 0.25, "çok": 0.5})
    saved.save(small_checkpoint_path)
    loaded = Checkpoint.load(small_checkpoint_path)
    assert loaded.foreign_words == saved.foreign_words
    assert (loaded.metadata, loaded.words) == (saved.metadata, saved.words)
    np.testing.assert_equal(loaded.weights, saved.weights)


def test_checkpoint_id_depends_on_content(small_checkpoint_path, output_path):
    create_random_checkpoint().save(output_path)
    assert Checkpoint.load(output_path).id == Checkpoint.load(small_checkpoint_path).id
    create_random_checkpoint(seed=1).save(output_path)
    assert Checkpoint.load(output_path).id != Checkpoint.load(small_checkpoint_path).id


def test_load_format_1_keeps_predictions():
    predictor = Predictor.load(DATA_DIRECTORY / "format-1.safetensors", "cpu", "numpy")
    [prediction] = predictor.predict(["The room wasn't very gooood"])
    assert prediction.probabilities == pytest.approx(
        [0.095456, 0.238787, 0.137014, 0.375756, 0.152987], abs=1e-5
    )


def test_load_format_2_keeps_predictions():
    predictor = Predictor.load(DATA_DIRECTORY / "format-2.safetensors", "cpu", "numpy")
    [prediction] = predictor.predict(["The room was really gooood"])
    assert prediction.probabilities == pytest.approx(
        [0.081023, 0.212138, 0.132441, 0.408115, 0.166283], abs=1e-5
    )


def test_shipped_checkpoint_is_small_with_uniform_prior(shipped_predictor):
    assert SHIPPED_CHECKPOINT_PATH.stat().st_size < 25_000_000
    assert shipped_predictor.metadata.training["prior"] == "uniform"


def create_checkpoint_writer(**changes):
    return replace(create_random_checkpoint(), **changes).save


def create_metadata_writer(**changes):
    return create_checkpoint_writer(
        metadata=create_random_checkpoint().metadata.model_copy(update=changes)
    )


def write_nan_checkpoint(path):
    checkpoint = create_random_checkpoint()
    checkpoint.weights["stacks.1.weight_hh_l0"][3, 2] = np.nan
    checkpoint.save(path)


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: None, "No such file"),
        (Path.touch, "truncated"),
        (
            lambda path: path.write_bytes(SHIPPED_CHECKPOINT_PATH.read_bytes()[:5_000_000]),
            "truncated",
        ),
        (lambda path: safetensors.numpy.save_file({"x": np.ones(2)}, path), "not a Starcast"),
        (write_nan_checkpoint, "stacks.1.weight_hh_l0 contains a non-finite value"),
        (create_metadata_writer(format=FORMAT_VERSION + 1), "upgrade Starcast"),
        (create_metadata_writer(temperature=0.0), "temperature"),
        (create_metadata_writer(temperature=1e-320), "temperature"),
        (create_metadata_writer(star_mix=(1e-320, 1.0, 1.0, 1.0, 1.0)), "star_mix"),
        (create_checkpoint_writer(frequencies=np.full(len(VOCABULARY), -1.0)), "negative"),
        (create_checkpoint_writer(words=["<unk>", "one"]), "embedding"),
    ],
)
def test_load_rejects_invalid_checkpoint_with_reason(
    write_file, expected_message, output_path, run_failing_command
):
    write_file(output_path)
    assert expected_message in run_failing_command("predict", "good", "--checkpoint", output_path)


@pytest.mark.parametrize(
    "sizes",
    [
        *({name: size} for name in ("layers", "hidden", "width") for size in (10**9, 0, -1)),
        {"directions": 10**9},
        {"outputs": 10**9},
        {"outputs": 6},
        {"dense": [10**9]},
        {"dense": [1] * 10_000},
    ],
    ids=lambda sizes: str(sizes)[:25],
)
def test_load_rejects_incorrect_declared_size(sizes, small_checkpoint_path):
    metadata = Checkpoint.load(small_checkpoint_path).metadata.model_dump()
    metadata["shape"] |= sizes
    arrays = safetensors.numpy.load(small_checkpoint_path.read_bytes())
    safetensors.numpy.save_file(arrays, small_checkpoint_path, {"starcast": json.dumps(metadata)})
    with pytest.raises(StarcastError, match="shape"):
        Checkpoint.load(small_checkpoint_path)


def test_load_rejects_pickle_without_unpickling(output_path, tmp_path):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    torch.save(FileCreator(), output_path)
    with pytest.raises(StarcastError, match="pickle"):
        Predictor.load(output_path)
    output_path.write_bytes(pickle.dumps(FileCreator()))
    with pytest.raises(StarcastError, match="not a safetensors file"):
        Predictor.load(output_path)
    assert not (tmp_path / "opened").exists()
