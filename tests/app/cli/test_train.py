import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from starcast import Predictor
from starcast.model.checkpoint import FORMAT_VERSION, SHIPPED_CHECKPOINT_PATH, Checkpoint
from starcast.model.training.train_step import TrainStep
from tests import factories
from tests.servers import DATA_DIRECTORY


@pytest.fixture
def run_train(run_command, glove_path, output_path):
    def run_train_command(path, *options, epochs=3, check=True):
        default_options = {"--out": output_path, "--epochs": epochs, "--device": "cpu"}
        default_options |= {} if "--from" in options else {"--glove": glove_path}
        arguments = [
            part for pair in default_options.items() if pair[0] not in options for part in pair
        ]
        return run_command("train", path, *arguments, *options, check=check)

    return run_train_command


def compute_accuracy(checkpoint, rows):
    stars = Predictor.load(checkpoint, "cpu").predict_batch([text for text, _ in rows]).stars
    return np.mean(stars == [label for _, label in rows])


def test_train_module_produces_accurate_model(tmp_path, glove_path, output_path):
    reviews_path = factories.write_csv(tmp_path / "reviews.csv", factories.generate_reviews(600))
    command = [
        sys.executable,
        "-m",
        "starcast.model.train",
        reviews_path,
        "--out",
        output_path,
        "--glove",
        glove_path,
    ]
    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "validation loss" in stderr
    assert "left" in stderr
    assert "chance" not in stderr
    assert compute_accuracy(output_path, factories.generate_reviews(100, seed=9)) > 0.9
    assert not list(output_path.parent.glob("*.resume"))


def test_train_seed_determines_weights(run_train, reviews_path, output_path):
    weights = []
    for seed in (1, 1, 2):
        run_train(reviews_path, "--seed", seed, epochs=1)
        weights.append(Checkpoint.load(output_path).weights["stacks.0.weight_hh_l0"].tobytes())
    assert weights[0] == weights[1] != weights[2]


def test_train_resume_reproduces_uninterrupted_run(
    run_train, reviews_path, output_path, monkeypatch
):
    run_train(reviews_path)
    expected_content, step = output_path.read_bytes(), TrainStep.step
    factories.create_random_checkpoint().save(output_path)
    previous_content = output_path.read_bytes()

    step_counter = itertools.count(1)

    def interrupt_step(*arguments):
        if next(step_counter) == 14:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "step", interrupt_step)
        patch.setattr("starcast.model.training.trainer._SAVE_INTERVAL_SECONDS", 0)
        assert run_train(reviews_path, check=False).exit_code
    assert output_path.read_bytes() == previous_content
    assert (
        "other data or options"
        in run_train(reviews_path, "--resume", "--seed", 3, check=False).get_error_line()
    )
    with monkeypatch.context() as patch:
        patch.setattr("starcast.model.training.pipeline.version", lambda _: "99")
        assert (
            "another version" in run_train(reviews_path, "--resume", check=False).get_error_line()
        )
    assert "Resuming after step 13" in run_train(reviews_path, "--resume").stderr
    assert output_path.read_bytes() == expected_content


@pytest.mark.parametrize(("prior", "low", "high"), [("keep", 0.6, 0.9), ("uniform", 0.1, 0.35)])
def test_train_prior_keeps_or_removes_star_mix(prior, low, high, run_train, tmp_path, output_path):
    rows = factories.generate_reviews(600, sentiment_words=[["it"]] * 5, star_mix=[1, 1, 1, 1, 12])
    run_train(factories.write_csv(tmp_path / "no-evidence.csv", rows), "--prior", prior)
    assert low < Predictor.load(output_path).predict(["it was the room"])[0].probabilities[4] < high


def test_train_group_column_removes_group_priors(run_train, tmp_path, output_path):
    rows = [
        (text, stars, shop)
        for shop, star_mix in [("phone", [12, 1, 1, 1, 1]), ("room", [1, 1, 1, 1, 12])]
        for text, stars in factories.generate_reviews(
            300, sentiment_words=[[shop]] * 5, neutral_words=["the"], star_mix=star_mix
        )
    ]
    path = factories.write_csv(tmp_path / "shops.csv", rows, ("text", "stars", "shop"))
    run_train(path, "--prior", "uniform", "--group-column", "shop")
    phone, room = Predictor.load(output_path).predict(["the phone", "the room"])
    assert abs(phone.expected_stars - room.expected_stars) < 0.7


def test_train_on_german_accepts_german(run_train, tmp_path, output_path):
    sentiment_words = [["furchtbar"], ["schwach"], ["mittel"], ["gut"], ["großartig"]]
    neutral_words = "das zimmer war und ist sehr wirklich essen service".split()
    rows = factories.generate_reviews(
        300, sentiment_words=sentiment_words, neutral_words=neutral_words
    )
    run_train(factories.write_csv(tmp_path / "german.csv", rows), epochs=8)
    german, english = Predictor.load(output_path).predict(
        ["Das Zimmer war wirklich großartig", "A lovely room"]
    )
    assert (german.stars, english.reason) == (5, "unknown_words")


def test_fine_tune_learns_new_words_and_keeps_old(
    run_train, tmp_path, output_path, shipped_predictor
):
    sentiment_words = [[f"zorb{letter}"] for letter in "abcde"]
    run_train(
        factories.write_csv(
            tmp_path / "own.csv", factories.generate_reviews(1500, sentiment_words=sentiment_words)
        ),
        "--from",
        "shipped",
    )
    assert Checkpoint.load(output_path).metadata.training["from"] == shipped_predictor.id
    assert (
        compute_accuracy(
            output_path, factories.generate_reviews(100, seed=9, sentiment_words=sentiment_words)
        )
        > 0.6
    )
    assert Predictor.load(output_path).predict(["Terrible, a waste of money"])[0].stars == 1


def test_train_from_glove_handles_scores_typos_and_emoji(run_train, tmp_path, output_path):
    sentiment_words = [["terrible"], ["poor"], ["average"], ["good"], ["excellent"]]
    run_train(
        factories.write_csv(
            tmp_path / "own.csv", factories.generate_reviews(600, sentiment_words=sentiment_words)
        )
    )
    texts = ["the room was 1/10", "the meal was exelent", "it is 🤮", "it was 𝗴𝗼𝗼𝗱", "N/A"]
    assert Predictor.load(output_path).predict_batch(texts).stars.tolist() == [1, 5, 1, 4, 0]


def test_fine_tune_format_1_enables_spelling_correction(run_train, reviews_path, output_path):
    run_train(reviews_path, "--from", DATA_DIRECTORY / "format-1.safetensors")
    assert Checkpoint.load(output_path).metadata.format == FORMAT_VERSION
    misspelled, correct = Predictor.load(output_path).predict(
        ["the phone is wonderfull", "the phone is wonderful"]
    )
    assert misspelled == correct


def test_fine_tune_adds_unsupported_language(run_train, tmp_path, output_path, shipped_predictor):
    sentiment_words = [["buruk"], ["kurang"], ["lumayan"], ["bagus"], ["sempurna"]]
    neutral_words = "barang ini sangat dan yang pengiriman".split()
    rows = factories.generate_reviews(
        300, sentiment_words=sentiment_words, neutral_words=neutral_words
    )
    run_train(factories.write_csv(tmp_path / "indonesian.csv", rows), "--from", "shipped", epochs=1)
    texts = ["Barang ini sangat bagus", "Çok kötü bir ürün"]
    assert shipped_predictor.predict_batch(texts).reasons == ["unknown_words"] * 2
    assert Predictor.load(output_path).predict_batch(texts).reasons == [None, "unknown_words"]


def test_fine_tune_with_higher_loss_keeps_initial_weights(
    run_train, reviews_path, tmp_path, output_path
):
    reversed_rows = factories.generate_reviews(300, sentiment_words=factories.SENTIMENT_WORDS[::-1])
    path = factories.write_csv(tmp_path / "reversed.csv", reversed_rows)
    assert (
        "initial weights are kept"
        in run_train(path, "--from", "shipped", "--validation", reviews_path).stderr
    )
    tuned, source = Checkpoint.load(output_path), Checkpoint.load(SHIPPED_CHECKPOINT_PATH)
    np.testing.assert_array_equal(*(c.weights["stacks.0.weight_hh_l0"] for c in (tuned, source)))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--resume"], "--resume requires"),
        (["--group-column", "text"], "--prior uniform"),
        (
            ["--from", "shipped", "--preset", "classic"],
            "--from determines --preset, --glove and --stopwords",
        ),
        (["--glove", "absent.txt"], "--glove must be an existing file"),
        (["--validation", "absent.csv"], "absent.csv"),
        (["--out", "absent/model"], "cannot write absent/model"),
        (["--epochs", "0"], "--epochs"),
    ],
)
def test_train_invalid_option_prints_one_line(options, expected_message, run_train, reviews_path):
    assert expected_message in run_train(reviews_path, *options, check=False).get_error_line()


@pytest.mark.parametrize(
    "text", ["", "the 1 2 3\nit 1 2 3 4\n", "the a b c\n", "the nan 1 2\n", "zz 1 2 3\n", "a,b\n"]
)
def test_train_invalid_vector_file_prints_one_line(text, run_train, reviews_path, glove_path):
    glove_path.write_text(text)
    assert "--glove" in run_train(reviews_path, check=False).get_error_line()


@pytest.mark.parametrize("prior", ["keep", "uniform"])
def test_train_at_chance_level_suggests_fine_tuning(prior, run_train, tmp_path):
    rows = factories.generate_reviews(300, sentiment_words=[["it"]] * 5, star_mix=[1, 1, 1, 2, 6])
    stderr = run_train(factories.write_csv(tmp_path / "noise.csv", rows), "--prior", prior).stderr
    assert "no better than chance" in stderr
    assert "--from shipped" in stderr


@pytest.mark.parametrize("training", [{}, {"preset": "other"}, {"preset": []}], ids=str)
def test_fine_tune_without_preset_prints_one_line(training, run_train, reviews_path, tmp_path):
    checkpoint = factories.create_random_checkpoint()
    metadata = checkpoint.metadata.model_copy(update={"training": training})
    replace(checkpoint, metadata=metadata).save(tmp_path / "source")
    result = run_train(reviews_path, "--from", tmp_path / "source", check=False)
    assert "--from must be a checkpoint whose training.preset" in result.get_error_line()


def test_train_does_not_replace_file_of_other_type(run_train, reviews_path, tmp_path):
    path = factories.write_csv(tmp_path / "other.csv", [("good", 5)])
    content = path.read_bytes()
    assert run_train(reviews_path, "--out", path, check=False).get_error_line()
    assert path.read_bytes() == content
