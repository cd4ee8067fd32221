"""A form that is sent twice, as by a double click, acts once."""

import copy
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.utils import timezone

from placement.models import Change, DefaultPolicy, Submission, Token
from placement.services.accounts import tokens
from placement.services.base import submissions
from placement.services.worker import retention
from tests.support.pages import Page

SECRET = re.compile(r'id="secret">([^<]+)')


def twin(client):
    """The same browser, which has not seen the reply to what the other sends."""
    other = Client()
    other.cookies = copy.deepcopy(client.cookies)
    return other


def double_click(client, address, text, **changes):
    request = Page(client.get(address)).request(text, **changes)
    return [browser.post(*request, follow=True) for browser in (twin(client), client)]


def test_a_second_click_shows_the_same_token_or_link_which_is_not_stored_in_the_clear(sign_in):
    client = sign_in()
    for address, text, changes in [
        ("/account/", "Create a token", {"name": "ci"}),
        ("/people/", "Add", {"username": "dana"}),
    ]:
        first, second = (SECRET.findall(reply.text) for reply in double_click(client, address, text, **changes))
        assert first == second != []
        secret = re.search(r"[\w-]{30,}", first[0])[0]
        assert secret not in str(list(Submission.objects.values()))
    assert (Token.objects.count(), User.objects.filter(username="dana").count()) == (2, 1)


def test_a_click_that_arrives_while_the_first_is_handled_waits_for_its_result(transactional_db, sign_in, monkeypatch):
    client = sign_in()
    request = Page(client.get("/account/")).request("Create a token", name="ci")
    second_is_waiting, issue = threading.Event(), tokens.issue

    def slow_issue(*args, **kwargs):
        assert second_is_waiting.wait(30)
        return issue(*args, **kwargs)

    def click(browser):
        try:
            return SECRET.findall(browser.post(*request, follow=True).text)
        finally:
            connection.close()

    monkeypatch.setattr(tokens, "issue", slow_issue)
    monkeypatch.setattr(submissions, "time", type("Clock", (), {"sleep": lambda _: second_is_waiting.set()}))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(click, [twin(client), twin(client)])
    assert (first == second != [], Token.objects.count()) == (True, 1)


def test_a_double_click_on_a_new_password_leaves_one_signed_in(db, client, admin):
    password = "correct horse battery"
    client.get(f"/sign-in/{tokens.create_link(admin, 'dana')}/")
    _, second = double_click(client, "/account/", "password", password=password, again=password)
    assert ("Your password is set" in second.text, client.get("/account/").status_code) == (True, 200)


def test_an_upload_is_a_repeat_only_if_the_file_is_the_same(sign_in, saved_file):
    client = sign_in()
    page = Page(client.get("/import/"))
    for content in (saved_file.read_bytes(), saved_file.read_bytes(), saved_file.read_bytes() + b" "):
        reply = client.post(*page.request("Import", name="copy", file=SimpleUploadedFile("cluster.json", content)))
        assert reply["Location"] == "/clusters/copy/"
    assert Change.objects.filter(action="import-cluster").count() == 2


def test_a_refused_form_can_be_sent_again_as_it_is_or_corrected(sign_in, imported):
    client = sign_in()
    taken = DefaultPolicy.objects.create(cluster="prod", name="floor", constraints="spread=soft")
    page = Page(client.get("/clusters/prod/policies/new/"))
    assert "called floor already" in client.post(*page.request("Save", name="floor")).text
    taken.delete()
    assert [client.post(*page.request("Save", name=name)).status_code for name in ("floor", "other")] == [302, 302]
    assert DefaultPolicy.objects.count() == 2


def test_posts_without_a_key_each_act_and_a_key_is_worth_nothing_in_another_browser(sign_in):
    client = sign_in()
    address, data = Page(client.get("/account/")).request("Create a token", name="ci")
    for _ in range(2):
        client.post(address, {name: value for name, value in data.items() if name != "form_key"})
    assert (Token.objects.count(), Submission.objects.count()) == (2, 0)
    client.post(address, data)
    stranger = Client()
    stranger.get("/sign-in/")
    reply = stranger.post(address, data)
    assert (reply["Location"].startswith("/sign-in/"), list(reply.cookies), Submission.objects.count()) == (True, [], 1)


def test_a_form_whose_handling_was_cut_off_is_not_done_again_and_is_forgotten_in_time(sign_in):
    client = sign_in()
    request = Page(client.get("/account/")).request("Create a token", name="ci")
    client.post(*request)
    Submission.objects.update(answer="", at=timezone.now() - timedelta(minutes=10))
    assert ("how that ended is unknown" in client.post(*request).text, Token.objects.count()) == (True, 1)
    retention.prune(timezone.now() + submissions.KEPT_FOR)
    assert not Submission.objects.exists()
