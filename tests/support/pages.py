"""Reads a page's links and forms as a browser would, so that a test can follow and send them."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin


@dataclass
class Form:
    action: str
    method: str
    values: dict = field(default_factory=dict)
    # The names of the fields that a person fills in, and each submit button's attributes with its text.
    inputs: list = field(default_factory=list)
    buttons: list = field(default_factory=list)

    def request(self, button=None, **changes):
        """Returns the address and the data that pressing the button sends."""
        button = button or {}
        pressed = {button["name"]: button.get("value", "")} if "name" in button else {}
        return button.get("formaction", self.action), self.values | pressed | changes


class Page(HTMLParser):
    def __init__(self, reply):
        super().__init__()
        self.address = reply.wsgi_request.get_full_path()
        self.links, self.forms = [], []
        self._form = self._button = self._select = self._textarea = None
        self._by_id, self._outside = {}, []
        self.feed(reply.text)
        for button in self._outside:
            self._by_id[button["form"]].buttons.append(button)

    def find(self, text):
        """Returns the form with the first button that says this, and the button."""
        return next((form, button) for form in self.forms for button in form.buttons if text in button["text"])

    def request(self, text, **changes):
        form, button = self.find(text)
        return form.request(button, **changes)

    def _resolved(self, address):
        return urldefrag(urljoin(self.address, address)).url

    def handle_starttag(self, tag, attrs):
        attrs = {name: value or "" for name, value in attrs}
        if tag == "a":
            self.links.append(self._resolved(attrs["href"]))
        elif tag == "form":
            self._form = Form(self._resolved(attrs.get("action", "")), attrs.get("method", "get"))
            self.forms.append(self._form)
            self._by_id[attrs.get("id")] = self._form
        elif tag == "button" and attrs.get("type") != "button":
            self._button = attrs | {"text": ""}
            (self._outside if "form" in attrs else self._form.buttons).append(self._button)
        elif tag == "option" and self._select:
            if "selected" in attrs or self._select not in self._form.values:
                self._form.values[self._select] = attrs.get("value", "")
        elif tag in ("input", "select", "textarea") and self._form and "name" in attrs and "disabled" not in attrs:
            self._add_field(tag, attrs)

    def _add_field(self, tag, attrs):
        name, kind = attrs["name"], attrs.get("type")
        if kind != "hidden":
            self._form.inputs.append(name)
        if tag == "select":
            self._select = name
        elif tag == "textarea":
            self._textarea = name
            self._form.values[name] = ""
        elif kind in ("checkbox", "radio"):
            if "checked" in attrs:
                self._form.values.setdefault(name, []).append(attrs.get("value", "on"))
        elif kind != "file":
            self._form.values[name] = attrs.get("value", "")

    def handle_data(self, data):
        if self._button:
            self._button["text"] = " ".join(f"{self._button['text']} {data}".split())
        elif self._textarea:
            self._form.values[self._textarea] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("form", "button", "select", "textarea"):
            setattr(self, f"_{tag}", None)


def press(client, address, text, **changes):
    """Opens the page, changes some fields, presses the button that says `text`, and follows where that leads."""
    return client.post(*Page(client.get(address)).request(text, **changes), follow=True)
