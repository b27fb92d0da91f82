"""The editor's form as an evaluation's fields. Nothing is checked here: the operations do that."""

from assay.errors import InvalidInput
from assay.evaluations.evaluator_types import EVALUATOR_TYPES, EvaluatorType
from assay.evaluations.kinds import DEFAULT_KIND, KINDS
from assay.server.web.forms import Fields, Posted, typed_value

_SETTLING = {
    "fixed_window": ("window_seconds",),
    "inactivity": ("quiet_period_seconds", "max_age_seconds"),
}


def blank_draft(type_name: str) -> Fields | None:
    evaluator_type = EVALUATOR_TYPES.get(type_name)
    if evaluator_type is None:
        return None
    text_field = evaluator_type.text_field
    return {
        "name": "",
        "description": "",
        "evaluation_type": type_name,
        "evaluation_config": {text_field: evaluator_type.first_text} if text_field else {},
        "output_type": evaluator_type.output_types[0],
        "output_config": {},
        "target": DEFAULT_KIND,
        "target_config": {},
        "conditions": [],
    }


def read_draft(posted: Posted) -> Fields:
    evaluator_type = EVALUATOR_TYPES.get(posted.text("evaluation_type"))
    if evaluator_type is None:
        raise InvalidInput(f"Choose a type: {', '.join(EVALUATOR_TYPES)}.", attr="evaluation_type")
    output_type = posted.text("output_type") or evaluator_type.output_types[0]
    target = posted.text("target") or DEFAULT_KIND
    is_group = target in KINDS and KINDS[target].is_group
    draft: Fields = {
        "name": posted.text("name"),
        "description": posted.text("description"),
        "evaluation_type": evaluator_type.name,
        "evaluation_config": _config(posted, evaluator_type),
        "output_type": output_type,
        "output_config": _output(posted, output_type),
        "target": target,
        "target_config": _settling(posted) if is_group else {},
        "conditions": [_condition(posted, row) for row in posted.rows("conditions")],
    }
    if posted.adds_to("conditions"):
        draft["conditions"].append({"id": "", "rollout_percentage": 100, "properties": [_new_filter()]})
    if evaluator_type.asks_a_model:
        draft |= _judge(posted)
    return draft


def _config(posted: Posted, evaluator_type: EvaluatorType) -> Fields:
    config: Fields = {}
    for name, schema in evaluator_type.settings.items():
        text = posted.text(f"evaluation_config__{name}")
        if schema.get("type") == "string":
            config[name] = text
        elif text:
            config[name] = typed_value(text)
    return config


def _new_filter() -> Fields:
    return {"type": "event", "key": "", "operator": "exact", "value": None}


def _condition(posted: Posted, row: str) -> Fields:
    filters = [_filter(posted, each) for each in posted.rows(f"{row}__properties")]
    if posted.adds_to(f"{row}__properties"):
        filters.append(_new_filter())
    rate = posted.number(f"{row}__rollout_percentage")
    return {
        "id": posted.text(f"{row}__id"),
        "rollout_percentage": 100 if rate is None else rate,
        "properties": filters,
    }


def _filter(posted: Posted, row: str) -> Fields:
    kind = posted.text(f"{row}__type")
    if kind == "evaluation":
        return {
            "type": kind,
            "key": posted.text(f"{row}__gate"),
            "value": typed_value(posted.text(f"{row}__grade")),
        }
    value = posted.text(f"{row}__value")
    return {
        "type": kind,
        "key": posted.text(f"{row}__key"),
        "operator": posted.text(f"{row}__operator"),
        "value": typed_value(value) if value else None,
    }


def _output(posted: Posted, output_type: str) -> Fields:
    shared = {"allows_na": "output_config__allows_na" in posted}
    match output_type:
        case "boolean":
            return shared | {"true_is_failure": posted.text("output_config__true_is_failure") == "true"}
        case "numeric":
            return shared | _numeric(posted)
        case "categorical":
            return shared | _categorical(posted)
    return {}


def _numeric(posted: Posted) -> Fields:
    operator = posted.text("output_config__passing_rule__operator")
    rule = {"operator": operator, "threshold": posted.number("output_config__passing_rule__threshold")}
    bounds: Fields = {name: posted.number(f"output_config__{name}") for name in ("min", "max", "step")}
    return bounds | {"passing_rule": rule if operator else None}


def _categorical(posted: Posted) -> Fields:
    rows = posted.rows("output_config__options")
    keys = {row: posted.text(f"{row}__key").strip() for row in rows}
    options = [{"key": keys[row], "label": posted.text(f"{row}__label") or keys[row]} for row in rows]
    if posted.adds_to("output_config__options"):
        options.append({"key": "", "label": ""})
    passing = [keys[row] for row in rows if f"{row}__passes" in posted]
    has_rule = passing or "output_config__none_passes" in posted
    return {
        "options": options,
        "selection_mode": posted.text("output_config__selection_mode"),
        "passing_rule": {"categories": passing} if has_rule else None,
    }


def _settling(posted: Posted) -> Fields:
    strategy = posted.text("target_config__strategy")
    seconds: Fields = {name: posted.number(f"target_config__{name}") for name in _SETTLING.get(strategy, ())}
    return {"strategy": strategy or None} | seconds


def _judge(posted: Posted) -> Fields:
    model: Fields = {
        name: posted.optional(f"model_configuration__{name}")
        for name in ("provider", "model", "provider_key_id")
    }
    model |= {name: posted.number(f"model_configuration__{name}") for name in ("temperature", "seed")}
    caps: Fields = {name: posted.number(name) for name in ("daily_cost_cap_usd", "daily_call_cap")}
    return caps | {"model_configuration": model if model["provider"] or model["model"] else None}
