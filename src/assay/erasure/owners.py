"""Whose an event is.

Frameworks seldom name the user on every step of a trace. Often only the root span does, or only the metadata
that the application passed. A step that names nobody gets a stand-in as its `distinct_id`.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from assay.events.event import Event
from assay.events.strict_json import parse_or_keep
from assay.times import SECOND

# The end of a property's path, such as `langfuse.user.id`, `metadata.user_id` or `$ai_model_parameters.user`.
_NAMES_A_USER = re.compile(
    r"""(?: ^\$?(?:ai_)? | \. )
        (?: (?:langfuse|langsmith|posthog|trace|user_api_key)_ )?
        (?: (?:end_?)?user (?:[._-]?id)? | distinct_?id ) $""",
    re.IGNORECASE | re.VERBOSE,
)
# Other objects may hold anything, such as the record of another customer that a tool has looked up.
_HOLDS_METADATA = re.compile(
    r"(?:metadata|parameters|context|configurable|attributes|properties|user)$", re.IGNORECASE
)
_DEEPEST_METADATA = 3
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Step(msgspec.Struct, gc=False):
    """An event, reduced to what erasure needs."""

    uuid: str
    received_at: int
    trace_id: str
    session_id: str
    span_id: str
    parent_id: str
    distinct_id: str
    users: frozenset[str]
    """The ids by which the event itself names its user. Empty where it names nobody."""

    @classmethod
    def of(cls, event: Event) -> "Step":
        return cls(
            event.uuid,
            event.received_at,
            event.trace_id,
            event.session_id,
            event.text("$ai_span_id"),
            event.text("$ai_parent_id"),
            event.distinct_id,
            _users_named_by(event),
        )

    def names(self, user_ids: Collection[str]) -> bool:
        """A stand-in counts here, since the pages show it as the user."""
        return self.distinct_id.strip() in user_ids or not self.users.isdisjoint(user_ids)


def steps_of_user(user_ids: Collection[str], trace: Sequence[Step]) -> list[Step]:
    """The steps of one trace that are this user's. `user_ids` are the spellings of their id.

    A step that names nobody belongs to the nearest step above it that names someone. Where there is none, as
    with a root span that holds everyone's messages, it belongs to every user whom the trace names.
    """
    owners = _owners_by_span(trace)
    is_in_the_trace = any(not step.users.isdisjoint(user_ids) for step in trace)

    def is_theirs(step: Step) -> bool:
        users = step.users or owners.get(step.parent_id)
        return not users.isdisjoint(user_ids) if users else is_in_the_trace

    return [step for step in trace if step.names(user_ids) or is_theirs(step)]


def _owners_by_span(trace: Sequence[Step]) -> dict[str, frozenset[str]]:
    """For each span that names a user or lies below one that does, the nearest such user."""
    children: dict[str, list[str]] = {}
    owners: dict[str, frozenset[str]] = {}
    for step in trace:
        if step.span_id and step.users:
            owners[step.span_id] = step.users
        elif step.span_id:
            children.setdefault(step.parent_id, []).append(step.span_id)
    to_visit = list(owners)
    while to_visit:
        span_id = to_visit.pop()
        for child in children.get(span_id, ()):
            if child not in owners:
                owners[child] = owners[span_id]
                to_visit.append(child)
    return owners


def _users_named_by(event: Event) -> frozenset[str]:
    """A real `distinct_id` outranks the metadata, which may speak of someone else."""
    if not _is_a_stand_in(event):
        return frozenset([event.distinct_id.strip()])
    return frozenset(_users_in(event.properties, "", _DEEPEST_METADATA)) - {"", event.distinct_id}


def _is_a_stand_in(event: Event) -> bool:
    """Whether capture or the SDK made up the `distinct_id`, for want of a user."""
    id = event.distinct_id
    if id in (event.uuid, event.trace_id) or id.strip() in ("", "unknown"):
        return True
    if not _UUID.fullmatch(id):
        return False
    is_a_run_id = id in (event.text("$ai_span_id"), event.text("$ai_parent_id"))  # LangChain's handler
    return is_a_run_id or event.properties.get("$process_person_profile") is False or _was_made_for(event, id)


def _was_made_for(event: Event, uuid: str) -> bool:
    """A uuid of version 7 begins with the millisecond in which it was made."""
    made_at = int(uuid[:13].replace("-", ""), 16) * 1000
    return uuid[14] == "7" and abs(made_at - event.timestamp) < SECOND


def _users_in(values: Mapping[str, Any], prefix: str, depth: int) -> list[str]:
    users = []
    for key, value in values.items():
        path = prefix + key
        if depth and _HOLDS_METADATA.search(key):
            inner = parse_or_keep(value) if isinstance(value, str) else value
            if isinstance(inner, dict):
                users += _users_in(inner, f"{path}.", depth - 1)
                continue
        if type(value) in (str, int) and _NAMES_A_USER.search(path):
            users.append(str(value).strip())
    return users
