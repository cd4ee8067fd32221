"""The installed product, driven from outside: its commands and its server as real processes."""

import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request

from placement.sandbox.processes import ProcessGroup, wait_for

COMMAND = [sys.executable, "-c", "from dashboard.cli import main; main()"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http(method, url, body=None, **headers):
    """Status and body, decoded if it is JSON."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **headers}, method=method)
    try:
        reply = _DIRECT.open(request, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        text = reply.read().decode(errors="replace")
        return reply.status, json.loads(text) if "json" in reply.headers.get("Content-Type", "") and text else text


class Product:
    """One installation, with a data folder of its own."""

    def __init__(self, command=COMMAND, **environment):
        self.command = command
        self.processes = ProcessGroup()
        self.home = self.processes.folder / "home"
        kubeconfig = self.processes.folder / "no-kubeconfig"
        self.env = {
            **os.environ,
            "ZONEWISE_HOME": str(self.home),
            "KUBECONFIG": str(kubeconfig),
            **environment,
        }
        self.env["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
        self.url = self.link = self.token = None

    def run(self, *arguments, status=0):
        command = [*self.command, *map(str, arguments)]
        result = subprocess.run(
            command,
            env=self.env,
            cwd=self.processes.folder,
            capture_output=True,
            text=True,
            timeout=240,
            stdin=subprocess.DEVNULL,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "-o", "json", status=status).stdout)

    def start(self, name, *arguments):
        """In the background. `processes.stop(name)` is kill -9."""
        self.processes.start(name, [*self.command, *arguments], self.env)
        return self.processes.running[name]

    def output(self, name, pattern, timeout=120):
        def found():
            self.processes.check()
            return re.search(pattern, self.processes.log(name), re.MULTILINE)

        return wait_for(found, f"{name} to print {pattern}", timeout)

    def serve(self, *arguments, command="serve"):
        (self.processes.folder / "server.log").unlink(missing_ok=True)
        self.start("server", command, "--port", "0", *arguments)
        self.link, self.url = self.output("server", r"^Sign in: ((http://127\.0\.0\.1:\d+)\S+)\n").groups()

    def api(self, method, path, body=None, status=200):
        self.token = self.token or self.run("token", "create", "tester").stdout.strip()
        url = path if path.startswith("http") else f"{self.url}/api/v1/{path}"
        code, reply = http(method, url, body, Authorization=f"Bearer {self.token}")
        assert code == status, reply
        return reply

    def finished(self, job):
        def ended():
            now = self.api("GET", f"jobs/{job['id']}/")
            return now if now["finished_at"] else None

        return wait_for(ended, f"job {job['id']} to end", timeout=180, interval=0.2)

    def close(self):
        # pytest shows this only for a test that failed.
        for log in sorted(self.processes.folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}")
        self.processes.close()
