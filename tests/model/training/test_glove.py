import gzip
import ssl
import zipfile

import pytest

from starcast.model.errors import ParameterError
from starcast.model.training.glove import read_vectors
from tests import factories


def test_read_vectors_loads_text_gzip_and_zip(tmp_path, monkeypatch):
    text = "the 0.5 -1 4\n, 2 3 4\n<unk> 9 9 9\n"
    (tmp_path / "v.txt").write_text(text)
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "the 7\n")
        archive.writestr("glove.6B.300d.txt", text)
    monkeypatch.setattr(
        "starcast.model.training.glove.hf_hub_download", lambda _, name: tmp_path / name
    )
    for source in [tmp_path / "v.txt", tmp_path / "v.txt.gz", "6B"]:
        vectors = read_vectors(str(source), ["<unk>", ",", "absent", "the"])
        assert vectors.tolist() == [[0, 0, 0], [2, 3, 4], [0, 0, 0], [0.5, -1, 4]]


def test_read_vectors_failed_download_suggests_file(monkeypatch):
    def fail_download(*_):
        raise ConnectionError

    monkeypatch.setattr("starcast.model.training.glove.hf_hub_download", fail_download)
    with pytest.raises(ParameterError, match="`glove` must be a file"):
        read_vectors("6B", ["<unk>"])


def test_read_vectors_ignores_cache_of_same_file_name(glove_path):
    for value in (1, 2):
        glove_path.write_text(f"the {value} 0 0\n")
        assert read_vectors(str(glove_path), ["<unk>", "the"])[1, 0] == value


def test_read_vectors_restores_certificate_verification(glove_path):
    read_vectors(str(glove_path), factories.VOCABULARY)
    assert ssl._create_default_https_context().verify_mode == ssl.CERT_REQUIRED
