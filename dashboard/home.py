"""The data folder of an embedded installation. It holds sessions and password hashes, so only its owner reads it."""

import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

_DATABASE = "zonewise.sqlite3"
_KEY = "secret-key"
_OWN_FILES = {_KEY, f"{_KEY}.lock", *(_DATABASE + ending for ending in ("", "-wal", "-shm", "-journal", ".migrating"))}
_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO


@contextmanager
def _using(home: Path) -> Iterator[None]:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {home} for data ({error.strerror}: {error.filename}). "
            "Run Zonewise as the owner of its files, or set ZONEWISE_HOME to another folder."
        ) from error


def _close_to_others(path: Path) -> None:
    # SQLite removes its side files whenever the last process disconnects.
    with suppress(FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & _OTHER_USERS:
            path.chmod(mode & ~_OTHER_USERS)


def _is_shared(folder: Path) -> bool:
    """Whether the folder serves more than Zonewise, so that its mode is not ours to change."""
    if folder.stat().st_mode & stat.S_ISVTX or folder.resolve() == Path.home().resolve():
        return True
    return any(entry.name not in _OWN_FILES for entry in folder.iterdir())


def private_database(home: Path) -> Path:
    """Returns the database's path, after closing it and the other files to other users, old installations' too."""
    database = home / _DATABASE
    with _using(home):
        # SQLite would create it readable by all, and gives its side files the same mode.
        with suppress(FileExistsError):
            database.touch(mode=0o600, exist_ok=False)
        for name in _OWN_FILES:
            _close_to_others(home / name)
        # A folder that is someone else's, such as a mounted volume, stays as it is. The files' modes are enough.
        # So it does where the user's home folder cannot be told, which Python reports as a RuntimeError.
        with suppress(PermissionError, RuntimeError):
            if not _is_shared(home):
                _close_to_others(home)
    return database


def secret_key(home: Path) -> str:
    """Returns the installation's key, which is generated on first use into a file that only its owner can read."""
    file = home / _KEY
    with _using(home), FileLock(f"{file}.lock", mode=0o600):
        if not file.exists() or not file.stat().st_size:
            file.touch(mode=0o600)
            file.write_text(secrets.token_urlsafe(50))
        return file.read_text().strip()
