import logging
from dataclasses import replace

import numpy as np
import pytest
from torch.nn.functional import mse_loss

from starcast import Predictor
from starcast.model.checkpoint import Checkpoint, CheckpointMetadata
from starcast.model.errors import ParameterError
from starcast.model.network import Network
from starcast.model.training.dataset import Batch, LabelledTexts
from starcast.model.training.pipeline import TrainingOptions, train_model
from starcast.model.training.presets import DEFAULT
from starcast.model.training.train_step import TrainStep
from tests import factories


def test_train_model_reports_through_logging_and_callback(glove_path, output_path, caplog, capsys):
    data = LabelledTexts(*zip(*factories.generate_reviews(100), strict=True))
    options = TrainingOptions(output_path, glove=str(glove_path), epochs=2, device="cpu")
    progress = []
    with caplog.at_level(logging.INFO, "starcast.model.training"):
        result = train_model(data, options, on_step=lambda *counts: progress.append(counts))
    assert progress == [(step, 6) for step in range(1, 7)]
    assert "Epoch 2: validation loss" in caplog.text
    assert capsys.readouterr() == ("", "")
    assert Checkpoint.load(output_path).metadata == result.checkpoint.metadata
    assert result.checkpoint.metadata.shape.outputs == 5


@pytest.mark.parametrize("stars", [[1], [1, 0], [1, 2.5]], ids=str)
def test_labelled_texts_rejects_invalid_stars(stars):
    with pytest.raises(ParameterError, match="`stars` must"):
        LabelledTexts(["good", "bad"], stars)


@pytest.mark.parametrize("missing_text", [None, float("nan")])
def test_labelled_texts_rejects_missing_text(missing_text):
    with pytest.raises(ParameterError, match="`texts` must be strings, but item 1"):
        LabelledTexts(["good", missing_text], [5, 1])


def test_training_options_rejects_missing_output_directory(tmp_path):
    with pytest.raises(ParameterError, match="`output_path` must be in an existing directory"):
        TrainingOptions(tmp_path / "absent" / "model.safetensors")


def test_fine_tune_skips_elongated_stop_word(glove_path, output_path):
    """The source reads `sooo` as the stop word `so`, so it has no vector to start from."""
    texts, stars = zip(*factories.generate_reviews(40), strict=True)
    options = TrainingOptions(output_path, glove=str(glove_path), stop_words=("so",), epochs=1)
    train_model(LabelledTexts(texts, stars), options)
    data = LabelledTexts([f"sooo {text} zorb" for text in texts], stars)
    train_model(data, TrainingOptions(output_path, source=output_path, epochs=1))
    assert {"sooo", "zorb"} & {*Checkpoint.load(output_path).words} == {"zorb"}


def test_fine_tune_preserves_no_opinion_output(tmp_path, output_path):
    """The source is trained to flag questions, of which the fine-tuning data has none."""
    config = replace(factories.SMALL_DEFAULT_CONFIG, outputs=6)
    words = [*factories.VOCABULARY, "?"]
    network = Network.from_weights(config, factories.create_random_weights(config, len(words)))
    targets = np.zeros((64, 6), np.float32)
    targets[:, 5] = np.repeat([5, -5], 32)
    train_step = TrainStep(network, replace(DEFAULT, loss=mse_loss))
    rng = np.random.default_rng(0)
    for _ in range(60):
        ids = rng.integers(len(words) - 1, size=(6, 64))
        ids[-1, :32] = words.index("?")
        train_step.step(Batch(ids, np.full(64, 6), targets, np.zeros_like(targets)), 1.0)
    metadata = CheckpointMetadata(
        shape=config, text=DEFAULT.tokenizer, temperature=2.0, training={"preset": "default"}
    )
    Checkpoint(metadata, words, network.export_weights()).save(tmp_path / "source")

    rows = factories.generate_reviews(600)
    data = LabelledTexts(*zip(*rows, strict=True))
    options = TrainingOptions(output_path, source=tmp_path / "source", device="cpu")
    assert train_model(data, options).best_metrics.epoch > 0
    texts = ["is this really the room?", "the room is really quite good"]
    for path in (tmp_path / "source", output_path):
        predictor = Predictor.load(path, "cpu", "numpy")
        assert predictor.predict_batch(texts).reasons == ["no_opinion", None]
