import pytest

from starcast.app.cli.predict_file import predict_file
from starcast.app.tabular.options import ReadOptions


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_content


@pytest.fixture(scope="session")
def run_predict_file(shipped_predictor, tmp_path_factory):
    """Rate a file, and return the output path. `output_name` may be an absolute path."""

    def run_predict(input_path, output_name="out.csv", include_probabilities=False, **options):
        output_path = tmp_path_factory.mktemp("output") / output_name
        predict_file(
            shipped_predictor,
            input_path,
            output_path,
            ReadOptions(**options),
            include_probabilities=include_probabilities,
        )
        return output_path

    return run_predict
