"""Provider keys, and the models that they offer. No operation returns a secret, and no tool takes one."""

from datetime import datetime
from typing import ClassVar

from assay.errors import InvalidInput
from assay.llm.catalogue import ask_for_models, priced_models
from assay.llm.keys import (
    KeyHealth,
    Keyring,
    KeySettings,
    ProviderKey,
    ProviderKeys,
    ProviderName,
    Secret,
    usual_url,
)
from assay.llm.providers import PROVIDERS
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing, Page, Paged, page_of, patch_of

_KEYS = "llm_analytics/provider_keys/"


def _keys(context: Context) -> ProviderKeys:
    return context.services.evaluators.models.keys


def _keyring(context: Context) -> Keyring:
    return _keys(context).of_project(context.project.id)


@operation(f"GET {_KEYS}", scope="llm_provider_key:read", tool="llma-provider-key-list")
def list_provider_keys(context: Context, request: Paged) -> Page[ProviderKey]:
    """List the keys that judges can use, masked: the project's own, then the server environment's."""
    return page_of(_keyring(context).keys, request)


class NewProviderKey(KeySettings):
    read_only = frozenset(ProviderKey.model_fields) - set(KeySettings.model_fields)

    api_key: Secret | None = None
    """Stored encrypted, and never shown again. A server of your own may need none."""
    set_as_active: bool = False

    @property
    def secret(self) -> str:
        return self.api_key.get_secret_value() if self.api_key else ""


@operation(f"POST {_KEYS}", scope="llm_provider_key:write", status=201)
def create_provider_key(context: Context, request: NewProviderKey) -> ProviderKey:
    """Add a key, or the address of an OpenAI-compatible server. A key that is refused is not saved."""
    health = _tested(request, request.secret)
    id = _keys(context).add(context.project.id, request, request.secret, health, context.key.name)
    return _saved(context, id, request)


class OfProviderKey(Model):
    id: str


@operation(f"GET {_KEYS}{{id}}/", scope="llm_provider_key:read")
def get_provider_key(context: Context, request: OfProviderKey) -> ProviderKey:
    """One provider key, masked."""
    return _keyring(context).get(request.id)


class UpdateProviderKey(patch_of(NewProviderKey), OfProviderKey):  # type: ignore[misc]
    read_only: ClassVar[frozenset[str]] = NewProviderKey.read_only - {"id"}

    azure_endpoint: str | None = None
    """The same as `base_url`."""


@operation(f"PATCH {_KEYS}{{id}}/", f"PUT {_KEYS}{{id}}/", scope="llm_provider_key:write")
def update_provider_key(context: Context, request: UpdateProviderKey) -> ProviderKey:
    """Change a key or its settings. A stored secret never goes to a new address: send `api_key` with it."""
    while not (after := _try_update(context, request)):
        pass  # Another edit came between, so this one is made again on top of it.
    return _saved(context, request.id, after)


def _try_update(context: Context, request: UpdateProviderKey) -> NewProviderKey | None:
    keys, before, changes = _keys(context), _stored(context, request.id), request.changes()
    if "azure_endpoint" in changes:
        changes["base_url"] = changes.pop("azure_endpoint")
    after = NewProviderKey.parse(before.written() | changes)
    if after.provider != before.provider:
        raise InvalidInput("A key's provider cannot change. Add another key.", attr="provider")
    moved, has_new_secret = after.base_url != before.base_url, "api_key" in changes
    if moved and before.api_key_masked and not has_new_secret:
        raise InvalidInput(
            "The stored secret is not sent to another address. Give `api_key` again, or null for none.",
            code="required",
            attr="api_key",
        )
    secret = after.secret if has_new_secret else keys.secret(before)
    health = (
        _tested(after, secret) if moved or has_new_secret else KeyHealth(before.state, before.error_message)
    )
    return after if keys.replace(before, after, secret, health) else None


@operation(f"DELETE {_KEYS}{{id}}/", scope="llm_provider_key:write", status=204)
def delete_provider_key(context: Context, request: OfProviderKey) -> None:
    """Delete a key. Judges that are left without one pause, and keep their queues."""
    _keys(context).delete(_stored(context, request.id).id)
    context.services.reconsider(context.project.id)


@operation(f"POST {_KEYS}{{id}}/validate/", scope="llm_provider_key:write")
def validate_provider_key(context: Context, request: OfProviderKey) -> ProviderKey:
    """Ask the provider whether it accepts the key. This sends no evaluated text and costs nothing."""
    keys, key = _keys(context), _keyring(context).get(request.id)
    health = ask_for_models(key, keys.secret(key)).health
    keys.record_use(key, health)
    context.services.reconsider(context.project.id)
    return key.model_copy(update=health._asdict())


class Dependent(Model):
    id: str
    name: str
    enabled: bool


class Dependents(Model):
    evaluations: list[Dependent]


@operation(f"GET {_KEYS}{{id}}/dependent_configs/", scope="llm_provider_key:read")
def list_key_dependents(context: Context, request: OfProviderKey) -> Dependents:
    """The judges that use this key now."""
    keyring = _keyring(context)
    key = keyring.get(request.id)
    return Dependents(
        evaluations=[
            Dependent(id=each.id, name=each.name, enabled=each.enabled)
            for each in context.services.evaluations.all(context.project.id)
            if (model := each.model_configuration)
            and keyring.find(model.provider, model.provider_key_id) is key
        ]
    )


def _stored(context: Context, id: str) -> ProviderKey:
    if (key := _keyring(context).get(id)).source == "environment":
        raise InvalidInput(f"This key is the server's {key.name}. Change it there, or add a key of your own.")
    return key


def _tested(key: NewProviderKey, secret: str) -> KeyHealth:
    """Also fixes the key's address, so that a later change of the environment cannot redirect it."""
    key.base_url = key.base_url or usual_url(key.provider)
    if key.base_url is None:
        raise InvalidInput(
            f"{key.provider} needs `base_url`, the server's address.", code="required", attr="base_url"
        )
    if not secret and key.base_url == PROVIDERS[key.provider].url:
        raise InvalidInput(f"{key.provider} needs `api_key`.", code="required", attr="api_key")
    health = ask_for_models(key, secret).health
    if health.state == "invalid":
        raise InvalidInput(health.error_message or "", code="provider_key_invalid", attr="api_key")
    return health


def _saved(context: Context, id: str, request: NewProviderKey) -> ProviderKey:
    if request.set_as_active:
        _keys(context).activate(context.project.id, id)
    context.services.reconsider(context.project.id)
    return _keyring(context).get(id)


class EvaluationConfig(Model):
    active_provider_key: ProviderKey | None
    """Judges of its provider use it unless they pin another. Until one is chosen, it is the first key."""
    is_ai_data_processing_approved: bool
    created_at: datetime
    updated_at: datetime


@operation(
    "GET llm_analytics/evaluation_config/",
    scope=("llm_analytics:read", "evaluation:read"),
    tool="llma-evaluation-config-get",
)
def get_evaluation_config(context: Context, request: Nothing) -> EvaluationConfig:
    """Whether judges can run: the project's active provider key, and the organisation's approval."""
    keyring = _keyring(context)
    return EvaluationConfig(
        active_provider_key=keyring.active,
        is_ai_data_processing_approved=context.store.accounts.organization().is_ai_data_processing_approved,
        created_at=keyring.created_at or context.project.created_at,
        updated_at=keyring.updated_at or context.project.created_at,
    )


class SetActiveKey(Model):
    key_id: str


@operation(
    "POST llm_analytics/evaluation_config/set_active_key/",
    scope=("evaluation:write", "llm_analytics:write", "llm_provider_key:write"),
    tool="llma-evaluation-config-set-active-key",
)
def set_active_key(context: Context, request: SetActiveKey) -> EvaluationConfig:
    """Choose the key for reports, and for the judges of its provider that pin none."""
    key = _keyring(context).get(request.key_id)
    key.require_valid()
    _keys(context).activate(context.project.id, key.id)
    context.services.reconsider(context.project.id)
    return get_evaluation_config.handler(context, Nothing())


class ListModels(Model):
    provider: ProviderName | None = None
    key_id: str | None = None
    """Ask with this key. The default is the one that a judge would use."""


class JudgeModel(Model):
    id: str
    provider: str


class ProviderSummary(Model):
    provider: str
    model_count: int
    requires_provider_key: bool
    """True while the project has no key for it."""
    message: str | None
    """Why its key gave no list. The models shown are then those with a known price."""


class JudgeModels(Model):
    models: list[JudgeModel]
    providers: list[ProviderSummary]


@operation("GET llm_analytics/models/", scope="llm_analytics:read", tool="llma-evaluation-judge-models")
def list_judge_models(context: Context, request: ListModels) -> JudgeModels:
    """List the models that a judge can use, as their providers name them now.

    Without arguments, `models` covers the providers that have a key. A judge takes any model's name, listed
    or not; for Azure, give the deployment's.
    """
    keyring, wanted = _keyring(context), request.provider
    if request.key_id:
        key = keyring.get(request.key_id)
        if wanted not in (None, key.provider):
            raise InvalidInput(f"That key is for {key.provider}, not {wanted}.", attr="key_id")
        wanted = key.provider
    reply = JudgeModels(models=[], providers=[])
    for provider in [wanted] if wanted else PROVIDERS:
        found = keyring.find(provider, request.key_id)
        names, message = _offered(context, found) if found else ([], None)
        names = names or priced_models(provider)
        if found or wanted:
            reply.models += [JudgeModel(id=name, provider=provider) for name in names]
        reply.providers.append(
            ProviderSummary(
                provider=provider, model_count=len(names), requires_provider_key=not found, message=message
            )
        )
    return reply


def _offered(context: Context, key: ProviderKey) -> tuple[list[str], str | None]:
    listed = ask_for_models(key, _keys(context).secret(key))
    return listed.models, listed.health.error_message
