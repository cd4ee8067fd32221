import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="zonewise-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
# A developer's own destinations and provider must never hear from a test.
for _name in [name for name in os.environ if name.startswith(("ZONEWISE_NOTIFY", "ZONEWISE_OIDC_", "ZONEWISE_URL"))]:
    del os.environ[_name]
os.environ.update(ZONEWISE_HOME=_home, DATABASE_URL="", REDIS_URL="")

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES  # noqa: E402

# A file, because leases and jobs reach the database from several threads.
DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
# The real hash is slow on purpose. Processes under test keep it.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# The count would carry over from test to test, whose users have the same ids.
API_REQUESTS_A_MINUTE = 0
