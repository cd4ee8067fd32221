"""Only its owner can read an embedded installation's data."""

import os
import sqlite3
import stat
from contextlib import closing

import pytest

from dashboard import home


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_in(folder):
    return {file.name: mode(file) for file in folder.iterdir()}


def test_a_first_run_with_a_given_key_makes_a_private_folder_and_files(product):
    product.env["SECRET_KEY"] = "0123456789abcdef" * 4
    product.run("user", "list")
    with closing(sqlite3.connect(product.home / "zonewise.sqlite3")) as database:
        database.execute("SELECT * FROM django_session")
        modes = modes_in(product.home)
    assert {"zonewise.sqlite3-wal", "zonewise.sqlite3-shm"} < modes.keys()
    assert (mode(product.home), set(modes.values())) == (0o700, {0o600})


def test_an_open_installation_is_closed_at_the_next_start_and_keeps_its_data(tmp_path):
    tmp_path.chmod(0o755)
    names = ["secret-key", "secret-key.lock", "zonewise.sqlite3"]
    names += [f"zonewise.sqlite3{ending}" for ending in ("-wal", "-shm", ".migrating")]
    for name in names:
        (tmp_path / name).write_text("kept")
    assert home.private_database(tmp_path).read_text() == "kept"
    assert (mode(tmp_path), modes_in(tmp_path)) == (0o700, dict.fromkeys(names, 0o600))
    assert home.secret_key(tmp_path) == "kept"


@pytest.mark.parametrize("shared_as", ["a home folder", "a temporary folder", "a folder with other files"])
def test_a_shared_folder_is_left_as_it_is_and_the_files_are_private(tmp_path, monkeypatch, shared_as):
    folder_mode = 0o1777 if shared_as == "a temporary folder" else 0o755
    tmp_path.chmod(folder_mode)
    if shared_as == "a home folder":
        monkeypatch.setenv("HOME", str(tmp_path))
    if shared_as == "a folder with other files":
        (tmp_path / "notes").touch()
    home.private_database(tmp_path)
    home.secret_key(tmp_path)
    modes = modes_in(tmp_path)
    assert (mode(tmp_path), modes.pop("notes", 0o644), set(modes.values())) == (folder_mode, 0o644, {0o600})
