"""Hand-edited addresses and half-empty forms get a page that explains, never a server error."""

import re

import pytest

from assay.server.web.routing import pages
from tests.support.client import generation

PARAMETERS = "date_from date_to offset search outcome category version trigger key operator value only last"
PARAMETERS += " event deleted template copy type query window_start window_end rerun_existing token next"


@pytest.fixture
def addresses(assay):
    evaluation = assay.hog("return true")
    assay.send(generation(properties={"$ai_trace_id": evaluation["id"]}))
    return [
        (page, f"/project/{assay.project_id}" + re.sub(r"{.*?}", evaluation["id"], page.paths[0]))
        for page in pages
    ]


@pytest.mark.parametrize("value", ["-1", "9" * 30, "\0'\\%名"])
def test_odd_parameters(assay, addresses, value):
    names = PARAMETERS.split()
    for _, path in addresses:
        # The first bad parameter hides the others, so the period and the offset also go apart.
        for chosen in (names[:2], names[2:3], names[3:]):
            reply = assay.http.get(path, params=dict.fromkeys(chosen, value))
            assert reply.status_code in (200, 303, 400, 404), (path, chosen)


def test_forms_without_their_fields(assay, addresses):
    for page, path in addresses:
        for action in {*page.actions, "unknown"} - {"delete"}:
            assert assay.http.post(path, data={"form": action}).status_code < 500, (path, action)
