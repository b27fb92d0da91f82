"""A browser without scripts: it keeps cookies, follows links and sends forms as a real one would."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

import httpx2

from tests.support.client import TLS

EVALUATIONS = "/ai-evals/evaluations"
_VOID = {"input", "meta", "link", "img", "hr", "br", "option"}


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict
    parent: "Element | None" = None
    children: list = field(default_factory=list)

    @property
    def raw_text(self):
        return "".join(child if isinstance(child, str) else child.raw_text for child in self.children)

    @property
    def text(self):
        return " ".join(self.raw_text.split())

    def all(self, *tags, **attributes):
        for child in self.children:
            if isinstance(child, Element):
                if (not tags or child.tag in tags) and attributes.items() <= child.attributes.items():
                    yield child
                yield from child.all(*tags, **attributes)

    def closest(self, tag):
        return self if self.tag == tag else self.parent.closest(tag)


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.root = self._open = Element("document", {})

    def handle_starttag(self, tag, attributes):
        self._open.children.append(element := Element(tag, dict(attributes), self._open))
        if tag not in _VOID:
            self._open = element

    def handle_endtag(self, tag):
        if tag not in _VOID:
            assert self._open.tag == tag, f"</{tag}> closes <{self._open.tag}> at {self.getpos()}"
            self._open = self._open.parent

    def handle_data(self, data):
        self._open.children.append(data)


class Reader:
    def __init__(self, client):
        """Signed in with the client's key, in its project."""
        self.http = httpx2.Client(
            base_url=client.url,
            headers={"Accept": "text/html"},
            follow_redirects=True,
            timeout=60,
            verify=TLS,
        )
        self.prefix = f"/project/{client.project_id}"
        self._show(self.http.post("/sign-in?next=/sign-in", data={"form": "sign-in", "key": client.key}), 200)

    @property
    def text(self):
        return self.page.text

    def open(self, path, status=200):
        return self._show(self.http.get(path if path.startswith("/project/") else self.prefix + path), status)

    def follow(self, label):
        link = next(link for link in self.page.all("a") if link.text.startswith(label))
        return self._show(self.http.get(self.response.url.join(link.attributes["href"])), 200)

    def press(self, label, status=200, files=None, **typed):
        """Send the form of the first button with this label. None unticks a box."""
        button = next(b for b in self.page.all("button") if (b.text or _name(b)).startswith(label))
        form = button.closest("form")
        names = {control.attributes.get("name") for control in form.all()}
        assert names >= set(typed), f"the form lacks {set(typed) - names}"
        values = {name: value for name, value in (_values(form) | typed).items() if value is not None}
        if "name" in button.attributes:
            values[button.attributes["name"]] = button.attributes["value"]
        url = self.response.url.join(form.attributes.get("action", ""))
        if form.attributes.get("method") != "post":
            return self._show(self.http.get(url.copy_with(query=None), params=values), status)
        return self._show(self.http.post(url, data=values, files=files), status)

    def value(self, name):
        return _values(next(self.page.all(name=name)).closest("form")).get(name)

    def error(self, name):
        """What is shown beside this field."""
        return next(self.page.all(id=next(self.page.all(name=name)).attributes["data-error"])).text

    def _show(self, response, status):
        assert response.status_code == status, f"{response.url}: {response.text[-3000:]}"
        parser = _Parser()
        if "html" in response.headers["content-type"]:
            parser.feed(response.text)
        self.response, self.page = response, parser.root
        return self


def _name(element):
    return element.attributes.get("aria-label", "")


def _values(form):
    values = {}
    for control in form.all("input", "select", "textarea"):
        attributes = control.attributes
        if control.tag == "textarea":
            values[attributes["name"]] = control.raw_text.removeprefix("\n").replace("\n", "\r\n")
        elif control.tag == "select":
            options = [option.attributes for option in control.all("option")]
            for chosen in [option for option in options if "selected" in option] or options[:1]:
                values[attributes["name"]] = chosen["value"]
        elif attributes.get("type") == "checkbox":
            if "checked" in attributes:
                values[attributes["name"]] = attributes.get("value", "on")
        elif attributes.get("type") != "file":
            values[attributes["name"]] = attributes.get("value", "")
    return values


def home_of(evaluation):
    return f"{EVALUATIONS}/{evaluation['id']}"
