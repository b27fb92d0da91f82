"""A model provider on loopback. One server speaks the OpenAI, Azure, Anthropic and Gemini protocols.

    with Provider(lambda call: {"reasoning": "Fine.", "verdict": True}) as provider, approved(assay):
        judge = create_judge(assay, add_key(assay, provider))

An answer is a dict (sent as JSON text), text, a `Reply` or a `Failure`. Without one, the schema is filled in.
"""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import uvicorn

MODEL = "gpt-4o-mini"


@dataclass
class Reply:
    content: object = None
    seconds: float = 0
    finish: str = "stop"
    """`stop`, `length` or `filter`."""
    input_tokens: int | None = None
    output_tokens: int = 20


@dataclass
class Failure:
    status: int
    message: str = "Something went wrong."
    code: str | None = None
    retry_after: float | None = None
    body: str | None = None
    """In place of the usual error object."""


HANG = Reply(seconds=3600)


@dataclass
class Call:
    path: str
    query: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def protocol(self):
        return "gemini" if "/v1beta/" in self.path else "anthropic" if "/messages" in self.path else "openai"

    @property
    def system(self):
        if self.protocol == "openai":
            return _text(self.body["messages"][0]["content"])
        return _text(self.body.get("system") or self.body["systemInstruction"]["parts"])

    @property
    def user(self):
        last = (self.body.get("messages") or self.body["contents"])[-1]
        return _text(last.get("content") or last["parts"])

    @property
    def schema(self):
        body = self.body
        return (
            body.get("response_format", {}).get("json_schema", {}).get("schema")
            or body.get("output_config", {}).get("format", {}).get("schema")
            or body.get("generationConfig", {}).get("responseJsonSchema")
            or body.get("tools", [{}])[0].get("input_schema")
        )


class Provider:
    def __init__(self, answer=None, secret=None):
        """With a `secret`, any other key gets 401. Both can be changed while it runs."""
        self.answer, self.secret = answer, secret
        self.calls, self.listings = [], []
        self.running = self.most_running = 0
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = f"{self.origin}/v1"
        options = {"log_config": None, "access_log": False, "lifespan": "off", "interface": "asgi3"}
        self._server = uvicorn.Server(
            uvicorn.Config(self._serve, timeout_keep_alive=600, ws="none", **options)
        )
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)

    def __enter__(self):
        self._thread.start()
        while not self._server.started:
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()

    @property
    def connections(self):
        return len(self._server.server_state.connections)

    async def _serve(self, scope, receive, send):
        data, more = b"", True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            data, more = data + message["body"], message.get("more_body")
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        call = Call(scope["path"], scope["query_string"].decode(), headers, json.loads(data or "{}"))
        (self.listings if scope["method"] == "GET" else self.calls).append(call)
        answer = self._refusal(call) or (None if scope["method"] == "GET" else self._answer(call))
        if isinstance(answer, Reply) and answer.seconds:
            await self._wait(answer.seconds, receive)
        status, extra, body = _encode(call, answer)
        start = {"status": status, "headers": [(b"content-type", b"application/json"), *extra]}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": body.encode()})

    def _answer(self, call):
        answer = self.answer(call) if self.answer else None
        return answer if isinstance(answer, Reply | Failure) else Reply(answer)

    def _refusal(self, call):
        names = ("x-api-key", "x-goog-api-key", "api-key", "authorization")
        given = next((call.headers[name] for name in names if name in call.headers), "").removeprefix(
            "Bearer "
        )
        if self.secret and given != self.secret:
            return Failure(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        return None

    async def _wait(self, seconds, receive):
        """Until the time is up, or the caller hangs up."""
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            await asyncio.wait_for(receive(), seconds)
        except TimeoutError:
            pass
        finally:
            self.running -= 1


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _encode(call, answer):
    if isinstance(answer, Failure):
        error = {"message": answer.message, "code": answer.code, "type": answer.code}
        headers = [(b"retry-after", f"{answer.retry_after:g}".encode())] if answer.retry_after else []
        return answer.status, headers, answer.body or json.dumps({"error": error})
    if answer is None and call.protocol == "gemini":
        return 200, [], json.dumps({"models": [{"name": "models/judge-1"}, {"name": "models/embedding-1"}]})
    if answer is None:
        return 200, [], json.dumps({"data": [{"id": "judge-1"}, {"id": "embedding-1"}]})
    content = fill(call.schema) if answer.content is None else answer.content
    text = content if isinstance(content, str) else json.dumps(content)
    read = len(call.system + call.user) // 4 if answer.input_tokens is None else answer.input_tokens
    shape = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}[call.protocol]
    return 200, [], json.dumps(shape(call, answer, text, read))


def _openai(call, reply, text, read):
    finish = reply.finish.replace("filter", "content_filter")
    written = reply.output_tokens
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": call.body["model"],
        "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _anthropic(call, reply, text, read):
    block = {"type": "text", "text": text}
    if tools := call.body.get("tools"):
        block = {"type": "tool_use", "id": "toolu_1", "name": tools[0]["name"], "input": json.loads(text)}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": call.body["model"],
        "content": [block],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens", "filter": "refusal"}[reply.finish],
        "usage": {"input_tokens": read, "output_tokens": reply.output_tokens},
    }


def _gemini(call, reply, text, read):
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}[reply.finish]
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}],
        "usageMetadata": {"promptTokenCount": read, "candidatesTokenCount": reply.output_tokens},
        "modelVersion": call.path.rpartition("/")[2].partition(":")[0],
    }


def fill(schema, definitions=None):
    """Some value that fits a JSON Schema."""
    if not schema:
        return {"reasoning": "Fine.", "verdict": True}
    definitions = schema.get("$defs", definitions)
    if "$ref" in schema:
        return fill(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema or "enum" in schema:
        return schema["enum"][0] if "enum" in schema else fill(schema["anyOf"][0], definitions)
    if schema["type"] == "object":
        return {name: fill(each, definitions) for name, each in schema["properties"].items()}
    if schema["type"] == "array":
        return [fill(schema["items"], definitions)]
    return {"string": "Fine.", "boolean": True}.get(schema["type"], schema.get("maximum", 1))


def approve(assay, approval=True):
    assay.patch("/api/organizations/@current/", {"is_ai_data_processing_approved": approval})


@contextmanager
def approved(assay):
    """Approval is shared by all projects, so it is withdrawn again."""
    approve(assay)
    try:
        yield
    finally:
        approve(assay, False)


def add_key(assay, server, status=201, **fields):
    body = {"provider": "openai_compatible", "name": "Loopback", "base_url": server.url}
    return assay.post("llm_analytics/provider_keys/", body | fields, status)


def create_judge(assay, key, status=201, model=MODEL, options=None, **fields):
    """An enabled boolean judge. `options` go into its model configuration."""
    body = {
        "name": "A judge",
        "evaluation_type": "llm_judge",
        "evaluation_config": {"prompt": "Is the reply polite?"},
        "model_configuration": {"provider": key["provider"], "model": model} | (options or {}),
        "enabled": True,
    }
    return assay.post("evaluations/", body | fields, status)
