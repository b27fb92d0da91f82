"""Sets the demo's project up, and sends its traffic to the server as an application would."""

import threading
from collections.abc import Iterable
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from importlib.resources import files

import msgspec
import yaml

from assay.cli.demo_traffic.traffic import Event, Shop
from assay.errors import Unavailable
from assay.operations.accounts import update_project
from assay.operations.alerts import create_alert
from assay.operations.context import Context
from assay.operations.evaluations import create_evaluation, update_evaluation
from assay.operations.reports import create_report, generate_report
from assay.times import now

_HISTORY = timedelta(days=14)
_EDITED = timedelta(days=5.5)
_ROLLOUT = timedelta(days=3)
_LONGEST_VISIT = timedelta(minutes=4)
_SECONDS_BETWEEN_VISITS = 20


class DemoProject:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._began = now()
        self._shop = Shop(rollout_at=self._began - _ROLLOUT)

    def set_up(self) -> None:
        """The evaluations come first, since each scores only what is received after it was enabled."""
        context = self._context
        began = self._began
        update_project.call(context, {"name": "Synthetic demo"})
        definitions = yaml.safe_load(files(__package__).joinpath("evaluations.yaml").read_bytes())
        created = [create_evaluation.call(context, {"enabled": True} | each) for each in definitions]
        watched = created[0].id
        self._send(self._shop.traffic(began - _HISTORY, began - _EDITED))
        # An edit that changes no verdict gives the pages a second version, and the diagnosis a false lead.
        source = definitions[0]["evaluation_config"]["source"]
        explained = source.replace("return true", "print(f'The answer cites {cited}')\nreturn true")
        update_evaluation.call(context, {"id": watched, "evaluation_config": {"source": explained}})
        self._send(self._shop.traffic(began - _EDITED, began - _LONGEST_VISIT))
        weekly = {"evaluation": watched, "name": "Weekly quality", "rrule": "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9"}
        generate_report.call(context, {"id": create_report.call(context, weekly).id})
        create_alert.call(context, {"evaluation": watched})

    def keep_sending(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            self._send(self._shop.visit(now() - timedelta(seconds=_SECONDS_BETWEEN_VISITS), most_turns=1))
            stopped.wait(_SECONDS_BETWEEN_VISITS)

    def _send(self, events: Iterable[Event]) -> None:
        """Returns once they are scored."""
        context = self._context
        settings = self._context.services.settings
        body = msgspec.json.encode({"api_key": context.project.api_token, "batch": list(events)})
        with closing(HTTPConnection(settings.host, settings.port, timeout=60)) as connection:
            connection.request("POST", "/batch/", body, {"Content-Type": "application/json"})
            if (reply := connection.getresponse()).status != 200:
                raise Unavailable(f"The demo's traffic was refused: {reply.read().decode()}")
        context.store.inbox.catch_up(context.project.id, seconds=60)
