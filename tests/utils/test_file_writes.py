import errno
import os
from pathlib import Path

import pytest

from ccttools.studies.checkpoints import CheckpointStore
from ccttools.utils.errors import ModelError
from ccttools.utils.files import write_file


@pytest.fixture
def path(tmp_path):
    (tmp_path / "scores.csv").write_bytes(b"earlier")
    return tmp_path / "scores.csv"


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o666])
def test_the_mode_is_kept_from_the_first_byte(path, mode):
    path.chmod(mode)
    modes = []
    write_file(
        path, b"new", before_rename=lambda: modes.extend(p.stat().st_mode & 0o777 for p in path.parent.iterdir())
    )
    assert modes == [mode, mode]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", mode)


@pytest.mark.parametrize("can_change_group", [True, False])
def test_access_never_passes_to_another_group(path, monkeypatch, can_change_group):
    def deny_permission(*args):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    default_group = path.stat().st_gid
    groups = {default_group + 1} if os.geteuid() == 0 else set(os.getgroups()) - {default_group}
    if not groups:
        pytest.skip("The user belongs to one group.")
    os.chown(path, -1, min(groups))
    path.chmod(0o640)
    if not can_change_group:
        monkeypatch.setattr(os, "chown", deny_permission)
    write_file(path, b"new")
    expected = (min(groups), 0o640) if can_change_group else (default_group, 0o600)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == expected


def test_a_symbolic_link_is_followed(path):
    link = path.with_name("link.csv")
    link.symlink_to(path)
    write_file(link, b"new")
    assert link.is_symlink() and path.read_bytes() == b"new"


@pytest.mark.parametrize("create", [os.mkfifo, Path.mkdir])
def test_only_a_regular_file_is_replaced(tmp_path, create):
    create(tmp_path / "special")
    with pytest.raises(FileExistsError, match="not a regular file"):
        write_file(tmp_path / "special", b"new")


@pytest.mark.parametrize("name", ["settings.json", "design-1-replication-1.json"])
def test_a_study_does_not_overwrite_a_users_file(tmp_path, name):
    (tmp_path / name).write_text('{"theme": "dark"}')
    with pytest.raises(ModelError, match=r"settings\.json was not written by a study|holds no study"):
        CheckpointStore(tmp_path, 1, dict)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: '{"theme": "dark"}'}
