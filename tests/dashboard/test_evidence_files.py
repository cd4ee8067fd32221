"""The evidence as a file: from the command, the page and the API."""

import json
import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from placement.models import Exemption, Role
from placement.services.mirroring import sync
from tests.support.snapshots import deployment, moved
from tests.support.timeline import Timeline, held_to

MARKUP = '<script src="x">alert(1)</script><img src=x>'


def test_the_page_and_the_api_give_the_same_files_in_which_text_stays_text(db, monkeypatch, sign_in):
    timeline = Timeline(monkeypatch)
    keys = moved(deployment("a1 a2", name="keys"), "vault")
    timeline.poll(deployment("a1 a2"), held_to(MARKUP, "a1 b1", name="odd"), keys)
    until = timeline.now + timedelta(days=9)
    Exemption.objects.create(cluster="prod", namespace="shop", reason=MARKUP, author=MARKUP, until=until)
    sync.request_analysis("prod")
    timeline.poll(hours=1)
    client = sign_in(Role.VIEWER, namespace="shop")

    file = client.get("/clusters/prod/evidence/?since=2h&download=html")
    assert file.headers["Content-Disposition"] == 'attachment; filename="evidence-prod-20251231-20260101.html"'
    assert file.text == client.get("/api/v1/evidence/prod/html/?since=2h").text
    assert ("&lt;script" in file.text, "data for 50% of the period" in file.text, "keys" in file.text) == (
        True,
        True,
        False,
    )
    assert re.findall(r"<(?:script|img|link|a|iframe)\b|url\(|@import|https?:", file.text) == []
    as_json = client.get("/clusters/prod/evidence/?since=2h&download=json").json()
    assert (as_json, as_json["namespaces"]) == (client.get("/api/v1/evidence/prod/?since=2h").json(), ["shop"])

    refused = client.get("/clusters/prod/evidence/?since=soon&download=html")
    assert (refused.status_code, 'value="soon"' in refused.text, "such as 12h" in refused.text) == (400, True, True)
    addresses = ("prod/?since=soon", "prod/?namespace=vault", "other/")
    assert [client.get(f"/api/v1/evidence/{address}").status_code for address in addresses] == [400, 403, 404]


def test_the_command_writes_the_format_that_the_name_asks_for(imported, tmp_path, capsys):
    call_command("evidence", "--to", str(tmp_path / "e.HTML"))
    assert "An import is one moment" in capsys.readouterr().out
    assert "This is one moment, not a period." in (tmp_path / "e.HTML").read_text()
    call_command("evidence", "--to", str(tmp_path / "e.json"), "-n", "vault", "-o", "json")
    written = json.loads((tmp_path / "e.json").read_text())
    assert (written, [each["name"] for each in written["objectives"]]) == (
        json.loads(capsys.readouterr().out),
        ["keys"],
    )

    with pytest.raises(CommandError, match=r"must end in \.html or \.json"):
        call_command("evidence", "--to", "e.pdf")
    for arguments, status, words in (
        ([], 2, "Give --to FILE"),
        (["--since", "3m", "-o", "json"], 2, "minutes or months"),
        (["--to", str(tmp_path / "absent" / "e.html")], 1, "Cannot write"),
    ):
        with pytest.raises(SystemExit) as exited:
            call_command("evidence", *arguments)
        assert (exited.value.code, words in capsys.readouterr().err) == (status, True)
