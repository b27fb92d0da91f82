"""Short ways to erase, and to see what is left."""

from tests.support.client import generation

QUOTES = "print(input_text); return true"


def said_by(user, text="Hi", **options):
    return generation(question=text, **options) | {"distinct_id": user}


def erase(assay, **whose):
    return assay.post("erasures/", whose)


def users(assay, table="events"):
    return {user for (user,) in assay.sql(f"SELECT distinct_id FROM {table}")}


def coverage(assay, evaluation):
    return {name: n for name, n in assay.summary(evaluation, date_from="all")["coverage"].items() if n}
