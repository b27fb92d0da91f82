"""Harms the files of a data folder, and reads what a server says of it."""

import os
from contextlib import contextmanager

from tests.support.client import Client
from tests.support.servers import API_KEY, serving


def part_of(data, table, month):
    [folder] = (data / "clickhouse/data/default" / table).glob(f"{month}_*")
    return folder


def cut_in_half(file):
    os.truncate(file, file.stat().st_size // 2)


def overwrite(file, start, content):
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(content)


@contextmanager
def started(data):
    with serving(data) as server:
        assay = Client(server.settings.url, API_KEY)
        assay.store = server.services.store
        yield assay


def health(assay):
    return assay.http.get("/healthz")


def details(assay):
    health(assay)  # it waits for the first inspection
    return [each["detail"] for each in assay.get("problems/")["results"]]
