import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="zonewise-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(ZONEWISE_HOME=_home, DATABASE_URL="", REDIS_URL="")

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES  # noqa: E402

# A file, because leases and jobs reach the database from several threads.
DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
