"""Real PostgreSQL and Redis on loopback, from conda-forge."""

import os
import shutil
import signal
import subprocess
import uuid
from contextlib import suppress

import psycopg
import redis
from platformdirs import site_cache_path

from placement.sandbox import tools
from placement.sandbox.processes import ProcessGroup, free_port, wait_for

PROGRAMS = ("initdb", "postgres", "pg_dump", "pg_restore", "redis-server")


class Services:
    def __init__(self):
        # PostgreSQL refuses to run as root, and no other user can read root's own cache.
        self.user = "nobody" if os.geteuid() == 0 else None
        cache = site_cache_path("zonewise") / "tools" if self.user else None
        self.programs = tools.installed("services", ["postgresql", "redis-server"], PROGRAMS, cache)
        self.processes = ProcessGroup()
        self.postgres_port, self.redis_port = free_port(), free_port()
        self.redis = redis.Redis("127.0.0.1", self.redis_port)
        self.data = self.processes.folder / "postgres"
        self.data.mkdir()
        if self.user:
            shutil.chown(self.data, self.user)
            self.processes.folder.chmod(0o711)
        initdb = [self.programs["initdb"], "-D", self.data, "-U", "zonewise", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=self.data, user=self.user)
        self.start_postgres()
        self.start_redis()

    def start_postgres(self):
        command = [self.programs["postgres"], "-D", self.data, "-h", "127.0.0.1", "-p", self.postgres_port]
        self.processes.start("postgres", [*command, "-k", "", "-F"], user=self.user)

        def answers():
            self.processes.check()
            with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return True

        wait_for(answers, "PostgreSQL")

    def stop_postgres(self):
        """With no checkpoint, so the next start is a recovery from a crash."""
        self.processes.stop("postgres", signal.SIGQUIT)

    def start_redis(self):
        command = [self.programs["redis-server"], "--bind", "127.0.0.1", "--port", self.redis_port, "--save", ""]
        self.processes.start("redis", command)

        def answers():
            self.processes.check()
            with suppress(redis.ConnectionError):
                return self.redis.ping()

        wait_for(answers, "Redis")

    def stop_redis(self):
        """Whatever it held is lost."""
        self.processes.stop("redis")

    def url(self, database):
        return f"postgres://zonewise@127.0.0.1:{self.postgres_port}/{database}"

    def environment(self):
        """The settings of a new installation: an empty database, and Redis emptied."""
        database = f"z{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {database}")
        self.redis.flushall()
        return {
            "DATABASE_URL": self.url(database),
            "REDIS_URL": f"redis://127.0.0.1:{self.redis_port}/0",
            "SECRET_KEY": uuid.uuid4().hex + uuid.uuid4().hex,
        }

    def empty(self, url):
        database = url.rpartition("/")[2]
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {database} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {database}")

    def close(self):
        self.redis.close()
        # Its backends lead sessions of their own, so only PostgreSQL itself can end them.
        if "postgres" in self.processes.running:
            self.stop_postgres()
        self.processes.close()
