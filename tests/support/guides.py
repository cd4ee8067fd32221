"""Follows a page of the manual as a reader would, and holds what each command prints against the page."""

import re
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

DOCS = Path(__file__).parents[2] / "docs"
_STATUS = "echo $?"


def is_shown(shown, printed):
    """An ellipsis stands for the rest of a line's words or, on a line of its own, for any lines."""
    pattern = ""
    for line in shown.splitlines():
        pattern += r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
    return re.fullmatch(pattern, printed) is not None


def follow(topic, folder, env):
    """Saves each YAML block under the name in its first line, and runs each console block. Returns the commands."""
    commands, status = [], 0
    for block in MarkdownIt().parse((DOCS / f"{topic}.md").read_text()):
        if block.info == "yaml":
            file = folder / block.content.partition("\n")[0].removeprefix("# ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block.content.partition("\n")[2])
        for step in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:] if block.info == "console" else ():
            command, _, shown = step.partition("\n")
            ran = subprocess.run(
                ["bash", "-c", f"echo {status}" if command == _STATUS else command],
                cwd=folder,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=300,
            )
            assert is_shown(shown, ran.stdout), f"{topic}: {command}\n{ran.stdout}"
            status = ran.returncode
            assert status == shown.startswith(("Not safe", "Fails")), f"{topic}: {command}\n{ran.stdout}"
            commands.append(command)
    return commands
