import os

import pytest

from starcast.model.runtime.atomic_file import atomic_write


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    return path


def test_atomic_write_error_keeps_existing_file(existing_path):
    with pytest.raises(KeyError), atomic_write(existing_path) as temp_path:
        temp_path.write_text("new")
        raise KeyError
    assert [path.read_text() for path in existing_path.parent.iterdir()] == ["old"]


def test_atomic_write_through_link_keeps_link_and_mode(existing_path):
    existing_path.chmod(0o640)
    link_path = existing_path.with_name("link.txt")
    link_path.symlink_to(existing_path)
    with atomic_write(link_path) as temp_path:
        temp_path.write_text("new")
    assert link_path.is_symlink()
    assert existing_path.read_text() == "new"
    assert existing_path.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_atomic_write_as_root_keeps_owner_and_group(existing_path):
    os.chown(existing_path, 1234, 5678)
    with atomic_write(existing_path) as temp_path:
        temp_path.write_text("new")
    assert (existing_path.stat().st_uid, existing_path.stat().st_gid) == (1234, 5678)
