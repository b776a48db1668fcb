"""Tables that worker processes map from one directory."""

from starcast import Predictor
from starcast.app.core.shared_tables import share_tables
from tests.factories import create_random_checkpoint
from tests.servers import run_server, wait_until

TEXTS = ["good room", "a poor meal"]


def get_table_paths(worker):
    return {mapping.path for mapping in worker.memory_maps() if ".table" in mapping.path}


def test_workers_map_same_tables_and_reload_deletes_old_ones(small_checkpoint_path, tmp_path):
    settings = {"workers": 2, "threads": 2, "reload_seconds": 0.05, "env": {"TMPDIR": tmp_path}}
    with run_server(checkpoint=small_checkpoint_path, device="cpu", **settings) as server:
        first, second = server.get_workers()
        initial_paths = get_table_paths(first)
        assert initial_paths
        assert initial_paths == get_table_paths(second)

        create_random_checkpoint(seed=7).save(small_checkpoint_path)
        wait_until(lambda: server.get_metric("reloads_total", outcome="loaded") == 2)
        expected = Predictor.load(small_checkpoint_path, "cpu").predict_batch(TEXTS).to_rows()
        assert server.predict(*TEXTS).json()["predictions"] == expected
        current_paths = set(map(str, tmp_path.glob("starcast-*/*.table")))
        assert len(current_paths) == len(initial_paths)
        assert current_paths != initial_paths
        assert current_paths <= get_table_paths(first) & get_table_paths(second)


def test_share_tables_in_unwritable_directory_keeps_private_tables(
    small_checkpoint_path, tmp_path, caplog
):
    predictor = Predictor.load(small_checkpoint_path, "cpu")
    expected = predictor.predict(TEXTS)
    share_tables(predictor.engine, tmp_path / "missing")
    assert predictor.predict(TEXTS) == expected
    assert str(tmp_path / "missing") in caplog.text
