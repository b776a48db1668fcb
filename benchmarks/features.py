"""Each feature through each interface, at one input size and at ten times that size."""

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from functools import partial
from itertools import cycle, islice
from typing import Any

import httpx
import pandas as pd
import pyarrow as pa

from benchmarks.commands import run_starcast, write_columns
from benchmarks.serving import BODY_BUILDERS, V2_INFER_PATH, serve_checkpoint
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_seconds
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.app.api import binary_tensors

# The smaller input size of each interface. Ten times the HTTP size is just below `max_texts`.
_PYTHON_TEXT_COUNT = 1000
_HTTP_TEXT_COUNT = 100
_CLI_TEXT_COUNT = 4000
_GROUP_SIZE = 50
_DATE_RANGE_DAYS = 730
_SECONDS_FRACTION = 0.1  # Of `--seconds`, since there are many measurements.

Columns = dict[str, list[Any]]  # `texts`, `groups`, `dates` and `stars`, as `summarize` names them.
# Prepares the input, which is not timed, and returns the call to time.
CallFactory = Callable[[Columns], Callable[[], object]]


def benchmark_features(workload: Workload) -> None:
    def measure_rows(factories: Mapping[str, CallFactory], count: int) -> Iterator[list[object]]:
        inputs = [_build_columns(workload, size) for size in (count, 10 * count)]
        for name, create_call in factories.items():
            create_call(inputs[0])()  # The first call may import or compile.
            throughputs = [
                len(columns["texts"])
                / measure_median_seconds(create_call(columns), _SECONDS_FRACTION * workload.seconds)
                for columns in inputs
            ]
            yield [name, count, *throughputs]

    def measure_interfaces() -> Iterator[list[object]]:
        yield from measure_rows(_list_python_calls(workload.load_predictor()), _PYTHON_TEXT_COUNT)
        with serve_checkpoint(workload) as server:
            yield from measure_rows(_list_http_calls(server.http), _HTTP_TEXT_COUNT)
        yield from measure_rows(_list_cli_calls(workload), _CLI_TEXT_COUNT)

    header = ["Call", "Texts", "Texts a second", "With ten times the texts"]
    print_table("Features", header, measure_interfaces())


def _build_columns(workload: Workload, row_count: int) -> Columns:
    indices = list(islice(cycle(workload.sample_indices(row_count)), row_count))
    dates = (date(2024, 1, 1) + timedelta(index % _DATE_RANGE_DAYS) for index in indices)
    return {
        "texts": [workload.texts[index] for index in indices],
        "groups": [f"Product {row // _GROUP_SIZE}" for row in range(row_count)],
        "dates": list(map(str, dates)),
        "stars": [workload.reviews.stars[index] for index in indices],
    }


def _list_python_calls(predictor: Predictor) -> dict[str, CallFactory]:
    def bind_columns(func: Callable[..., object], *names: str) -> CallFactory:
        return lambda columns: partial(func, **{name: columns[name] for name in names})

    def bind_container(container_type: Callable[[list[str]], Any]) -> CallFactory:
        return lambda columns: partial(predictor.predict_columns, container_type(columns["texts"]))

    return {
        "`predict`": bind_columns(predictor.predict, "texts"),
        "`predict`, sentences": bind_columns(partial(predictor.predict, sentences=True), "texts"),
        "`predict_columns`, a list": bind_container(list),
        "`predict_columns`, pandas": bind_container(pd.Series),
        "`predict_columns`, Arrow": bind_container(pa.array),
        "`summarize`": bind_columns(predictor.summarize, "texts"),
        "`summarize`, groups": bind_columns(predictor.summarize, "texts", "groups"),
        "`summarize`, groups, periods and stars": bind_columns(
            predictor.summarize, "texts", "groups", "dates", "stars"
        ),
    }


def _list_http_calls(client: httpx.Client) -> dict[str, CallFactory]:
    def bind_request(path: str, **options: Any) -> Callable[[], object]:
        request = client.build_request("POST", path, **options)
        return lambda: client.send(request).raise_for_status()

    def bind_route(path: str) -> CallFactory:
        return lambda columns: bind_request(path, json=BODY_BUILDERS[path](columns["texts"]))

    def bind_binary_tensor(columns: Columns) -> Callable[[], object]:
        data = binary_tensors.encode_strings(columns["texts"])
        tensor = {
            "name": "text",
            "datatype": "BYTES",
            "shape": [len(columns["texts"])],
            "parameters": {"binary_data_size": len(data)},
        }
        header = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}})
        headers = {binary_tensors.JSON_LENGTH_HEADER: str(len(header))}
        return bind_request(V2_INFER_PATH, content=header.encode() + data, headers=headers)

    return {
        "`POST /predict`": bind_route("/predict"),
        "`POST /predict`, sentences": lambda columns: bind_request(
            "/predict", json={"texts": columns["texts"], "sentences": True}
        ),
        "`POST /hf/predict`": bind_route("/hf/predict"),
        "`/v2`, JSON tensors": bind_route(V2_INFER_PATH),
        "`/v2`, binary tensors": bind_binary_tensor,
        "`POST /summarize`": lambda columns: bind_request(
            "/summarize", json={"texts": columns["texts"]}
        ),
        "`POST /summarize`, groups, periods and stars": lambda columns: bind_request(
            "/summarize", json=columns
        ),
    }


def _list_cli_calls(workload: Workload) -> dict[str, CallFactory]:
    def bind_predict(columns: Columns, options: tuple[str, ...] = ()) -> Callable[[], object]:
        stdin_path = workload.temp_directory / "lines.txt"
        lines = (f"{' '.join(text.split())}\n" for text in columns["texts"])
        stdin_path.write_text("".join(lines), encoding="utf-8")
        return partial(run_starcast, workload, "predict", *options, stdin_path=stdin_path)

    def bind_summarize(columns: Columns) -> Callable[[], object]:
        input_path = workload.temp_directory / "columns.csv"
        write_columns(input_path, [columns])
        options = "--text-column texts --by groups --by dates --stars-column stars".split()
        return partial(run_starcast, workload, "summarize", input_path, *options)

    return {
        "`starcast predict`, standard input": bind_predict,
        "`starcast predict --sentences`": partial(bind_predict, options=("--sentences",)),
        "`starcast summarize`, groups, periods and stars": bind_summarize,
    }
