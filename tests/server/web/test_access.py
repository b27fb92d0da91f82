"""Signing in, and what keeps other sites and weaker keys out."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest

from assay.server.web import sign_in_link
from assay.store.tables.accounts import sign_ins
from assay.times import now
from tests.server.web.reader import EVALUATIONS, Reader, home_of
from tests.support.client import generation


@pytest.fixture
def stranger(server):
    with httpx2.Client(base_url=server.settings.url, headers={"Accept": "text/html"}) as client:
        yield client


def new_key(assay):
    return assay.post("api_keys/", {"name": "browser", "scopes": ["*"]})


def test_a_stranger_signs_in_and_lands_on_the_page_that_they_wanted(assay, stranger):
    wanted = f"/project/{assay.project_id}/ai-observability/traces?date_from=-1h"
    sign_in = stranger.get(wanted).headers["location"]
    assert sign_in.startswith("/sign-in?")
    reply = stranger.post(sign_in, data={"form": "sign-in", "key": f" {assay.key}\n"})
    assert reply.headers["location"] == wanted
    cookie = reply.headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie and assay.key not in cookie
    assert stranger.get(wanted).status_code == 200


def test_the_capture_token_does_not_sign_in_and_is_not_shown_again(assay, stranger):
    reply = stranger.post("/sign-in", data={"form": "sign-in", "key": assay.token})
    assert reply.status_code == 400
    assert "That is the capture token" in reply.text and assay.token not in reply.text
    assert not stranger.cookies


def test_a_link_signs_in_until_its_key_is_revoked(server, assay, stranger):
    key = new_key(assay)
    link = sign_in_link(server.services, key["id"])
    unused = sign_in_link(server.services, key["id"])
    stranger.get(link, follow_redirects=True)
    assert stranger.get("/sql").status_code == 200
    assay.delete(f"api_keys/{key['id']}/")
    assert stranger.get("/sql").headers["location"].startswith("/sign-in")
    assert "That link has expired" in stranger.get(unused).text


def signs_in(link):
    return httpx2.get(link, follow_redirects=True).url.path != "/sign-in"


def test_a_link_works_once_and_then_says_how_to_get_another(server, assay, stranger):
    link = sign_in_link(server.services, new_key(assay)["id"])
    assert stranger.get(link, follow_redirects=True).url.path != "/sign-in"
    assert "has been used" in httpx2.get(link).text and not signs_in(link)
    assert stranger.get(link).headers["location"] == "/"


def test_of_browsers_that_open_a_link_together_one_gets_in(server, assay):
    link = sign_in_link(server.services, new_key(assay)["id"])
    opened = [httpx2.get(link) for _ in range(6)]

    def follow(reply):
        return httpx2.get(reply.next_request.url, cookies=reply.cookies)

    with ThreadPoolExecutor(len(opened)) as pool:
        replies = list(pool.map(follow, opened))
    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [303]


def test_a_preview_does_not_use_a_link_up(server, assay, stranger):
    link = sign_in_link(server.services, new_key(assay)["id"])
    stranger.head(link, follow_redirects=True)
    assert stranger.get(link, headers={"Sec-Purpose": "prefetch;prerender"}).status_code == 403
    assert not stranger.cookies
    assert "needs cookies" in httpx2.get(httpx2.get(link).next_request.url).text
    assert signs_in(link)


@pytest.mark.parametrize("made", [timedelta(minutes=-16), timedelta(days=365)])
def test_a_link_from_another_time_signs_nobody_in_and_is_swept(server, assay, monkeypatch, made):
    key_id = new_key(assay)["id"]
    with monkeypatch.context() as patch:
        patch.setattr("assay.store.accounts.sign_ins.LIFETIMES", {"link": timedelta(minutes=15) + made})
        link = sign_in_link(server.services, key_id)
    database, its_rows = server.services.store.database, sign_ins.c.key_id == key_id
    database.change(sign_ins.update().where(its_rows).values(created_at=now() + made))
    assert not signs_in(link)
    fresh = sign_in_link(server.services, key_id)
    [row] = database.all(sign_ins.select().where(its_rows))
    assert fresh.partition("token=")[2] not in str(row)


def test_a_new_link_has_the_rights_of_the_key_that_asked(assay, stranger):
    link = assay.with_scopes("evaluation:read").post("/api/sign_in_links/", {}, 201)["url"]
    stranger.get(link, follow_redirects=True)
    assert (stranger.get(EVALUATIONS).status_code, stranger.get("/sql").status_code) == (200, 403)
    assert stranger.post("/api/sign_in_links/").status_code == 401


@pytest.mark.parametrize(
    "onward", ["https://example.com", "//example.com", "/\\example.com", "/\t/example.com"]
)
def test_signing_in_never_leads_to_another_site(assay, stranger, onward):
    reply = stranger.post("/sign-in", params={"next": onward}, data={"form": "sign-in", "key": assay.key})
    assert reply.headers["location"] == "/"


def test_a_form_needs_its_token_and_must_come_from_this_site(assay, reader):
    url, form = f"{reader.prefix}/settings", {"form": "project", "name": "Taken", "timezone": "UTC"}
    token = reader.open("/settings").value("csrf_token")
    assert reader.http.post(url, data=form).status_code == 403
    assert reader.http.post(url, data=form | {"csrf_token": "別"}).status_code == 403
    from_elsewhere = {"Sec-Fetch-Site": "same-site"}
    assert reader.http.post(url, data=form | {"csrf_token": token}, headers=from_elsewhere).status_code == 403
    assert assay.get("")["name"] == "Test"
    assert reader.http.post(url, data=form | {"csrf_token": token}).status_code == 200
    assert assay.get("")["name"] == "Taken"


def test_the_cookie_opens_pages_but_not_the_api(reader):
    assert reader.http.get("/api/projects/").status_code == 401


def test_signing_out_ends_the_session_for_a_copy_of_its_cookie_too(assay, reader, stranger):
    other = Reader(assay)
    stranger.cookies.update(reader.http.cookies)
    assert stranger.get("/sql").status_code == 200
    reader.open("/sql").press("Sign out")
    assert reader.open("/sql").response.url.path == "/sign-in"
    assert stranger.get("/sql").status_code == 303
    assert other.open("/sql").response.url.path != "/sign-in"


def test_signing_in_again_ends_the_earlier_session(assay, reader, stranger):
    stranger.cookies.update(reader.http.cookies)
    reader.http.post("/sign-in", data={"form": "sign-in", "key": assay.key})
    assert stranger.get("/sql").status_code == 303


def test_a_bearer_key_reads_pages_with_and_without_the_project_prefix(assay):
    evaluation, own = assay.hog("return true", name="Mine"), assay.with_scopes("evaluation:read")
    for prefix in ("", f"/project/{assay.project_id}", "/project/@current"):
        for path in (EVALUATIONS, f"{EVALUATIONS}/", home_of(evaluation)):
            reply = own.http.get(prefix + path)
            assert reply.status_code == 200 and "Mine" in reply.text
            assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert own.http.get(f"/project/1{EVALUATIONS}").status_code == 403
    assert own.http.get(EVALUATIONS, headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_a_key_does_on_pages_only_what_its_scopes_allow(assay):
    evaluation = assay.hog("return true")
    assay.send(generation())
    reader = Reader(assay.with_scopes("evaluation:read"))
    for tab in ("", "/results", "/labels", "/reports", "/alerts", "/backfills", "/versions"):
        assert "Edit" not in reader.open(home_of(evaluation) + tab).text
    assert "lacks the scope evaluation:write" in reader.open(EVALUATIONS).press("Score live", 403).text
    assert assay.get(f"evaluations/{evaluation['id']}/")["enabled"]
    assert "lacks the scope query:read" in reader.open("/sql", 403).text
    assert assay.token not in reader.open("/start").text


def test_an_unknown_address_is_a_page_for_browsers_and_json_for_programs(assay, reader):
    assert "There is no page" in reader.open("/nowhere", 404).text
    assert assay.get("/nowhere", 404)["code"] == "not_found"
    assert reader.http.get("/api/nowhere").json()["code"] == "not_found"


def test_files_are_compressed_and_kept_and_only_chart_pages_load_plotly(assay, reader):
    evaluation = assay.hog("return true")
    assay.send(generation())
    assert "plotly.js" not in reader.open(EVALUATIONS).response.text
    scripts = [script.attributes["src"] for script in reader.open(home_of(evaluation)).page.all("script")]
    [plotly] = [src for src in scripts if src.endswith("plotly.js")]
    reply = reader.http.get(plotly)
    assert reply.headers["content-encoding"] == "gzip" and "immutable" in reply.headers["cache-control"]
    assert reader.http.get("/static/0/routing.py").status_code == 404
