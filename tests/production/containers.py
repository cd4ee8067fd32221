"""Runs what a container would run, as a plain process: no container engine is needed."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PORT = "8470"


def on_loopback(command, port):
    """With this environment's programs, and a listener that only this machine can reach."""
    words = [word.replace("0.0.0.0", "127.0.0.1").replace(PORT, str(port)) for word in command]
    own = Path(sys.executable).parent / words[0]
    return [own if own.exists() else words[0], *words[1:]]


def passes(probe, env, port=0):
    return subprocess.run(on_loopback(probe, port), env=env, capture_output=True, check=False).returncode == 0


def compose_config(program, folder, settings):
    """`docker compose config` for a copy of the file in `folder`, with `settings` in its .env."""
    (folder / "docker-compose.yml").write_text((ROOT / "docker-compose.yml").read_text())
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    command = [program, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def compose_services(program, folder, **settings):
    required = {"SECRET_KEY": "key", "POSTGRES_PASSWORD": "word", "KUBECONFIG_DIR": "./kube"}
    result = compose_config(program, folder, required | settings)
    assert (result.returncode, result.stderr) == (0, "")
    # The output is itself a Compose file, so it still doubles the dollars that a container gets singly.
    return json.loads(result.stdout.replace("$$", "$"))["services"]
