import io
import json
import re
import subprocess
import sys

import pytest

from tests import factories
from tests.servers import DATA_DIRECTORY, STARCAST_COMMAND

TEXTS = ["Loved it, works perfectly", "Really good", "It is fine", "Broke at once", ""] * 9


@pytest.fixture
def file_options(tmp_path):
    input_path = factories.write_csv(tmp_path / "in.csv", enumerate(TEXTS), ["id", "text"])
    return "--input", input_path, "--output", tmp_path / "out.csv"


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def parse_stdout(result):
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("predict reviews.csv", "--input 'reviews.csv'"),
        ("predict reviews.csv --output out.csv", "--input FILE"),
        ("predict --input reviews.csv", "--output FILE"),
        ("predict good --text-column a", "--input FILE"),
        ("predict good --stars-column a", "--input FILE"),
        ('predict {"text":"good"}', "--input FILE"),
        ("predict good --star-mix auto", "only with predict --input"),
        ("predict --star-mix auto", "only with predict --input"),
        ("predict --input a.csv --output b.csv --sentences", "--sentences applies to TEXT"),
        ("predict --input a.csv --output b.csv --scale 0-10", "No such option"),
    ],
)
def test_predict_invalid_arguments_names_remedy(command, remedy, run_failing_command):
    assert remedy in run_failing_command(*command.split())


def test_predict_unknown_stars_column_fails(file_options, run_failing_command):
    assert "'absent'" in run_failing_command("predict", *file_options, "--stars-column", "absent")


def test_predict_text_resembling_file_name_is_rated(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good").touch()
    result = run_command("predict", "good", "It cannot open notes.txt", "very good. " * 500)
    assert len(parse_stdout(result)) == 3


def test_predict_logs_model_variables_and_ignores_server_variables(
    run_command, shipped_predictor, monkeypatch
):
    monkeypatch.setenv("STARCAST_PORT", "tcp://service:80")
    monkeypatch.setenv("STARCAST_API_KEY", "")
    monkeypatch.setenv("STARCAST_CHECKPOINT", "missing.safetensors")
    monkeypatch.setenv("STARCAST_STAR_MIX", "90,1,1,1,1")
    result = run_command("predict", "good", "--checkpoint", "shipped", "--device", "cpu")
    assert result.stderr == "Using STARCAST_STAR_MIX=90,1,1,1,1 from the environment\n"
    expected = shipped_predictor.predict_batch(["good"]).with_star_mix("90,1,1,1,1")
    assert parse_stdout(result) == expected.to_rows()


def test_predict_invalid_variable_names_it(run_failing_command, monkeypatch):
    monkeypatch.setenv("STARCAST_THREADS", "0")
    assert "STARCAST_THREADS" in run_failing_command("predict", "good")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_predict_stdin_prints_one_line_per_line(
    encoding, run_command, set_stdin, shipped_predictor
):
    lines = ["Lovely café", "", "bad\u2028\x0cvery bad", "too long " * 300_000, "no newline"]
    set_stdin("\r\n".join(lines).encode(encoding))
    expected = shipped_predictor.predict_batch(lines).to_rows()
    assert parse_stdout(run_command("predict", "--device", "cpu")) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_predict_stdin_wrong_encoding_suggests_working_one(encoding, run_command, set_stdin):
    content = ("good\ncafé\n" if encoding == "cp1252" else "good\nbad\n").encode(encoding)
    set_stdin(content)
    assert re.search(
        f"--encoding .*{encoding}", run_command("predict", check=False).get_error_line()
    )
    set_stdin(content)
    assert len(parse_stdout(run_command("predict", "--encoding", encoding))) == 2


@pytest.mark.parametrize(
    "value", [{"id": "a1", "text": "Good"}, [{"text": "Good"}], ["Good", "Ok"]]
)
@pytest.mark.parametrize("indent", [None, 2])
def test_predict_stdin_json_points_to_input_option(value, indent, run_command, set_stdin):
    set_stdin(f"\n{json.dumps(value, indent=indent)}\n".encode())
    result = run_command("predict", check=False)
    assert "--input FILE" in result.get_error_line()
    assert not result.stdout


@pytest.mark.parametrize("text", ["[Update] Good", '["Great" they said] Bad', "{love} it", '"Ok"'])
def test_predict_stdin_bracketed_prose_is_rated(text, run_command, set_stdin):
    set_stdin(text.encode())
    assert len(parse_stdout(run_command("predict"))) == 1


def test_predict_stdin_responds_before_end_of_input(shipped_predictor):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*STARCAST_COMMAND, "predict", "--device", "cpu"], **pipes) as process:
        for text in ["", "Loved it", "Awful"]:
            print(text, file=process.stdin, flush=True)
            [expected] = shipped_predictor.predict_batch([text]).to_rows()
            assert json.loads(process.stdout.readline()) == expected
    assert process.returncode == 0


def test_predict_sentences_rates_each_span(run_command, set_stdin, shipped_predictor):
    sentences = ["The food was wonderful 😀.", "The waiter was rude."]
    texts = [" ".join(sentences), ""]
    rows = parse_stdout(run_command("predict", "--sentences", "--device", "cpu", *texts))
    set_stdin("".join(f"{text}\n" for text in texts).encode())
    assert parse_stdout(run_command("predict", "--sentences", "--device", "cpu")) == rows
    sentence_rows, empty_rows = (row.pop("sentences") for row in rows)
    assert [texts[0][row.pop("start") : row.pop("end")] for row in sentence_rows] == sentences
    assert sentence_rows == shipped_predictor.predict_batch(sentences).to_rows()
    assert rows == shipped_predictor.predict_batch(texts).to_rows()
    assert empty_rows == []


def test_predict_probabilities_adds_five_columns(run_command, file_options, shipped_predictor):
    run_command("predict", *file_options, "--probabilities", "--device", "cpu")
    header, first_row, *_, empty_row = factories.read_csv(file_options[-1])
    assert header[-5:] == [f"predicted_probability_{stars}" for stars in range(1, 6)]
    [expected] = shipped_predictor.predict_batch(TEXTS[:1]).probabilities
    assert list(map(float, first_row[-5:])) == expected.tolist()
    assert empty_row[-5:] == [""] * 5


def test_predict_file_prints_mean_of_summary(run_command, file_options, shipped_predictor):
    result = run_command("predict", *file_options, "--device", "cpu", "--star-mix", "50,1,1,1,1")
    assert f"{shipped_predictor.summarize(TEXTS).mean_stars:.2f}" in result.stderr.splitlines()[-1]


def test_predict_file_estimated_mix_is_reproducible(run_command, file_options):
    def predict_rows(*options):
        result = run_command("predict", *file_options, *options)
        return result.stderr, factories.read_csv(file_options[-1])

    stderr, estimated_rows = predict_rows("--star-mix", "auto")
    printed_option = re.search(r"--star-mix \S+", stderr)[0].split()
    assert predict_rows(*printed_option)[1] == estimated_rows != predict_rows()[1]


@pytest.mark.usefixtures("shipped_predictor")  # Caches the kernel before the file size limit.
def test_predict_file_full_disk_prints_one_line_and_leaves_no_file(tmp_path):
    output_path = tmp_path / "out.xlsx"
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "from starcast.app.cli.main import main; main()"
    )
    options = "--input", DATA_DIRECTORY / "shapes/clean.csv", "--output", output_path
    command = [sys.executable, "-c", script, "predict", "--device", "cpu", *options]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert stderr.splitlines()[1:] == [f"starcast: cannot write {output_path}: File too large"]
    assert not list(tmp_path.iterdir())
