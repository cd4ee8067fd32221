"""The data folder of an embedded installation."""

import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock


def secret_key(home: Path) -> str:
    """Returns the installation's key, which is generated on first use into a file that only its owner can read."""
    file = home / "secret-key"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / "secret-key.lock"):
            if not file.exists() or not file.stat().st_size:
                file.touch(mode=0o600)
                file.write_text(secrets.token_urlsafe(50))
            return file.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {home} for data ({error.strerror}). Set ZONEWISE_HOME to another folder."
        ) from error
