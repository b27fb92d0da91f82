"""What a user does with a furnished server: each writing operation, the commands and the pages."""

from uuid import uuid4

from tests.support.client import generation
from tests.support.providers import MODEL
from tests.support.receivers import BOT_TOKEN


def writes(furnished, provider, slack):
    """Yields each writing operation's name and arguments, and is sent its reply. It can be run again."""
    busy, name = {"id": furnished.ids["evaluations"][0]}, uuid4().hex
    target = furnished.examples["target_id"]
    yield "update_organization", {"name": name}
    yield "create_project", {"name": name}
    yield "update_project", {"name": name}
    yield "reset_token", {}
    key = yield "create_api_key", {"name": name, "scopes": ["query:read"]}
    yield "revoke_api_key", {"id": key["id"]}

    directory = yield "create_directory", {"name": name}
    yield "rename_directory", {"id": directory["id"], "name": f"{name}, renamed"}
    hog = {"evaluation_type": "hog", "evaluation_config": {"source": "return true"}, "enabled": True}
    new = yield "create_evaluation", hog | {"name": name, "directory_id": directory["id"]}
    yield "update_evaluation", {"id": new["id"], "evaluation_config": {"source": "return false"}}
    yield "roll_back", {"id": new["id"], "version": 1}
    backfill = yield "create_backfill", {"id": new["id"], "window_start": "-7d"}
    yield "cancel_backfill", {"id": new["id"], "backfill_id": backfill["id"]}
    yield "delete_directory", {"id": directory["id"]}
    yield "delete_evaluation", {"id": new["id"]}
    yield "use_template", {"key": "valid-json", "name": name}
    yield "run_evaluation", {"evaluation_id": busy["id"], "target_event_id": target}

    yield "draw_label_queue", busy
    yield "save_labels", busy | {"labels": furnished.examples["labels"]}
    yield "test_on_labels", busy | {"evaluation_config": {"source": "return true"}}
    yield "delete_label", busy | {"target_id": target}
    yield "import_labels", busy | {"csv": furnished.examples["csv"]}

    key = yield (
        "create_provider_key",
        {"provider": "openai_compatible", "name": name, "base_url": provider.url},
    )
    yield "update_provider_key", {"id": key["id"], "name": f"{name}, renamed"}
    yield "validate_provider_key", {"id": key["id"]}
    yield "set_active_key", {"key_id": furnished.examples["key_id"]}
    yield "delete_provider_key", {"id": key["id"]}
    model = {"provider": "openai_compatible", "model": MODEL}
    yield "test_judge", {"evaluation_config": {"prompt": "Is it polite?"}, "model_configuration": model}

    workspace = yield "create_integration", {"bot_token": BOT_TOKEN}
    yield "update_integration", {"id": workspace["id"], "bot_token": BOT_TOKEN}
    channel = {"type": "slack", "integration_id": workspace["id"], "channel": "C0123456789"}
    subscription = {"evaluation": busy["id"], "delivery_targets": [channel]}
    report = yield "create_report", subscription
    yield "send_report_test", {"id": report["id"]}
    yield "update_report", {"id": report["id"], "deleted": True}
    yield "generate_report", {"id": furnished.ids["evaluation_reports"][0]}
    alert = yield "create_alert", subscription
    yield "send_alert_test", {"id": alert["id"]}
    yield "update_alert", {"id": alert["id"], "enabled": False}
    yield "delete_alert", {"id": alert["id"]}
    yield "delete_integration", {"id": workspace["id"]}

    yield "import_events", {"events": [generation() | {"distinct_id": name} for _ in range(100)]}
    furnished.assay.wait_until_stored()
    yield "erase", {"distinct_id": name}


def commands(furnished, folder):
    """Arguments of `assay`. Those left out make one call of an operation, and print its reply."""
    id, target, name = furnished.ids["evaluations"][0], furnished.examples["target_id"], uuid4().hex
    return [
        ["status"],
        *([group, "list"] for group in ("evaluations", "templates", "reports", "alerts", "keys")),
        *(["evaluations", verb, id] for verb in ("show", "summary", "failures", "results")),
        ["evaluations", "test", "return true"],
        ["evaluations", "run", id, target],
        ["evaluations", "create", name, "--hog", "return true"],
        ["evaluations", "delete", name],
        ["backfills", "estimate", id, "--since", "7d"],
        ["labels", "set", id, target, "pass"],
        *(["labels", verb, id] for verb in ("queue", "calibration")),
        ["diagnose", id],
        ["trace"],
        ["explain", target],
        ["sql", "SELECT event, count() FROM events GROUP BY event"],
        ["check", "--min-pass-rate", "0", "--wait", "0", id],
        ["export", folder / name],
        ["apply", folder / name],
        ["dump", "--since", "1h", "--output", folder / f"{name}.jsonl"],
        ["erase", "--distinct-id", "user-1", "--dry-run"],
    ]


def pages(furnished):
    """Paths by name. A form calls its operation, and then shows one of these."""
    evaluation = f"/ai-evals/evaluations/{furnished.ids['evaluations'][0]}"
    tabs = (
        "results",
        "diagnosis",
        "labels",
        "labels/queue",
        "reports",
        "alerts",
        "backfills",
        "versions",
        "edit",
    )
    settings = ("", "/models", "/keys", "/slack", "/data", "/projects")
    others = (
        "/ai-evals/evaluations",
        "/ai-evals/evaluations/new",
        "/ai-observability/traces",
        "/sql",
        "/start",
    )
    return {
        "an evaluation": evaluation,
        **{f"its {tab}": f"{evaluation}/{tab}" for tab in tabs},
        "a trace": f"/ai-observability/traces/{furnished.examples['traceId']}",
        **{path: path for path in (*others, *(f"/settings{tab}" for tab in settings))},
    }
