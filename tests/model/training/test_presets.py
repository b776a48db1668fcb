import json

import numpy as np
import pytest
import torch
from torchtext.data import Field
from torchtext.vocab import Vectors

from starcast import Predictor
from starcast.model.checkpoint import UNIFORM_STAR_MIX, Checkpoint
from starcast.model.network import Network
from starcast.model.text.tokenizer import Tokenizer
from starcast.model.training import initialization
from starcast.model.training.glove import read_vectors
from starcast.model.training.presets import CLASSIC, compute_distance_weighted_loss
from tests import factories

PEAKED_AT_3 = [0.1, 0.2, 0.4, 0.2, 0.1]
PEAKED_AT_1 = [0.7, 0.1, 0.1, 0.05, 0.05]


@pytest.mark.parametrize(
    ("probabilities", "stars", "loss"),
    [
        ([PEAKED_AT_3], [3], 0.486660),
        ([PEAKED_AT_1], [5], 3.574844),
        ([PEAKED_AT_3, PEAKED_AT_1], [3, 5], 2.030752),
    ],
)
def test_classic_loss_matches_reference_values(probabilities, stars, loss):
    logits, labels = torch.tensor(probabilities).log(), torch.tensor(stars) - 1
    assert compute_distance_weighted_loss(logits, labels).item() == pytest.approx(loss, abs=1e-6)


def test_classic_preset_has_expected_sizes():
    network = Network(CLASSIC.model, torch.zeros(2, 300))
    assert sum(weight.numel() for weight in network.parameters()) == 5_529_030
    assert len(CLASSIC.tokenizer.stop_words) == 157


def test_classic_tokens_and_vectors_match_torchtext(glove_path, tmp_path, monkeypatch):
    training_texts = [
        "The ROOM was not good, really",
        "don't\tbuy: a poor  phone",
        "Superb service it's",
    ]
    texts = [*training_texts, "a wonderful meal and a good phone"]
    # torchtext disables certificate verification, and this restores it after the test.
    monkeypatch.setattr("ssl._create_default_https_context", None)
    field = Field(lower=True, include_lengths=True, stop_words=CLASSIC.tokenizer.stop_words)
    field.build_vocab(
        map(field.preprocess, training_texts), vectors=Vectors(str(glove_path), tmp_path / "cache")
    )
    ids, lengths = field.process([field.preprocess(text) for text in texts])

    checkpoint = initialization.init_from_glove(
        CLASSIC, training_texts, str(glove_path), np.array(UNIFORM_STAR_MIX)
    )
    tokenizer = Tokenizer(CLASSIC.tokenizer, checkpoint.words)
    for index, actual_ids in enumerate(tokenizer.encode(texts)):
        expected_vectors = field.vocab.vectors[ids[: lengths[index], index]]
        assert checkpoint.weights["embedding"][actual_ids].tolist() == expected_vectors.tolist()


def test_last_readout_ignores_padding_and_runs_head_once():
    network = Network.from_weights(
        factories.SMALL_CLASSIC_CONFIG,
        factories.create_random_weights(factories.SMALL_CLASSIC_CONFIG),
    )
    input_shapes = []
    network.head[0].register_forward_pre_hook(
        lambda _, inputs: input_shapes.append(inputs[0].shape)
    )
    padded = network(torch.tensor([[1, 2], [3, 4], [9, 5], [9, 6]]), torch.tensor([2, 4]))
    torch.testing.assert_close(padded[0], network(torch.tensor([[1], [3]]), torch.tensor([2]))[0])
    assert input_shapes == [(2, 37), (1, 37)]


def test_classic_preset_trains_and_runs_on_every_engine(
    run_command, glove_path, tmp_path, output_path
):
    rows = [*factories.generate_reviews(64), ("it is the", 3)]
    lines = [json.dumps({"reviewText": text, "rating": float(stars)}) for text, stars in rows]
    (tmp_path / "train.json").write_text("\n".join(lines))
    options = "--preset", "classic", "--glove", glove_path, "--epochs", 2, "--out", output_path
    stderr = run_command("train", tmp_path / "train.json", *options).stderr
    assert "64 reviews for training\n1 more have no token" in stderr
    assert "--from shipped" in stderr

    checkpoint = Checkpoint.load(output_path)
    assert (checkpoint.metadata.temperature, checkpoint.metadata.training["validation"]) == (
        1,
        None,
    )
    np.testing.assert_array_equal(
        checkpoint.weights["embedding"], read_vectors(str(glove_path), checkpoint.words)
    )
    texts = ["a GOOD room", "it is the", "good, zzz", "uno dos tres cuatro cinco good"]
    reference, *other_batches = (
        Predictor.load(output_path, "cpu", e).predict_batch(texts)
        for e in ("numpy", "kernel", "torch")
    )
    assert reference.reasons == [None, "empty", "unknown_words", None]
    for batch in other_batches:
        np.testing.assert_allclose(batch.probabilities, reference.probabilities, atol=0.002)


def test_stop_words_file_replaces_preset_list(
    run_command, reviews_path, glove_path, tmp_path, output_path
):
    (tmp_path / "stop").write_text("Phone\r\nroom\r\n", "utf-8-sig")
    run_command(
        "train",
        reviews_path,
        "--glove",
        glove_path,
        "--out",
        output_path,
        "--epochs",
        1,
        "--stopwords",
        tmp_path / "stop",
    )
    assert [p.reason for p in Predictor.load(output_path).predict(["phone room", "the"])] == [
        "empty",
        None,
    ]
