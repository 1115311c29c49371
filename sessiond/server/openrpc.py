"""The protocol as an OpenRPC document, made from the table of methods and the wire models."""

import typing

from sessiond.core.errors import error_class
from sessiond.core.version import __version__
from sessiond.protocol import events, rpc
from sessiond.protocol.json_schema import REFERENCE, Model, Schema, schemas_of, unwrapped
from sessiond.server.methods import Method, Methods

_ABOUT = (
    "JSON-RPC 2.0 on a local socket, one object per line. Clients ignore fields, events and values "
    "that they do not know. `x-events` lists what the daemon sends as the `params` of an `event` "
    "notification. A method with `x-repeatable` may be resent when its answer is lost. One with "
    "`x-refuses-repeat` refuses a second request and changes nothing. One with `x-long-wait` "
    "may wait for a turn to end, so give it no time limit. Besides its "
    "own errors, any method can fail with those in `x-common-errors`."
)
_COMMON_ERRORS = {
    "parse_error": "The line is not UTF-8 JSON.",
    "invalid_request": "The line is not a JSON-RPC request.",
    "method_not_found": "There is no such method.",
    "invalid_params": "A parameter has a wrong type, a bad value or an unknown name.",
    "limit_exceeded": "A limit was passed. `data.limit` names the setting.",
    "storage_full": "The disk is full, and nothing was written.",
    "unavailable": "The daemon is stopping, or cannot use its database.",
    "internal": "A bug. The daemon's log has the traceback.",
}
_ERRORS = _COMMON_ERRORS | {
    "not_found": "An id or a name matches nothing.",
    "busy": "Something else holds the lock.",
    "conflict": "The request no longer applies, or a key was reused.",
    "config": "The config file, or something that it names, cannot be used.",
    "provider_error": "A model call failed. The kinds that share this code say how.",
    "provider_unavailable": "The provider cannot be reached, or has a fault of its own.",
    "rate_limited": "The provider asks for fewer requests.",
    "context_overflow": "The request does not fit the model's window.",
    "request_rejected": "The provider refuses what the request holds.",
    "invalid_answer": "A decision model's answer breaks the rules.",
}
_NOTHING: Schema = {"type": "object", "properties": {}}


def document(methods: Methods) -> Schema:
    answers = {name: _answer_of(method) for name, method in methods.items()}
    told = events.event_models()
    names, schemas = schemas_of(
        (method.params for method in methods.values()),
        [*filter(None, answers.values()), *told.values()],
    )
    described = []
    for name, method in methods.items():
        answer = answers[name]
        result = {"$ref": REFERENCE + names[answer]} if answer else _NOTHING
        described.append(_method(name, method, schemas[names[method.params]], result))
    for method in methods.values():  # Parameters are listed one by one instead.
        schemas.pop(names[method.params], None)
    return {
        "openrpc": "1.3.2",
        "info": {
            "title": "sessiond",
            "version": __version__,
            "description": _ABOUT,
            "x-protocol": rpc.PROTOCOL,
        },
        "methods": described,
        "x-events": [_event(kind, model, names[model], schemas) for kind, model in told.items()],
        "x-common-errors": list(map(_error_reference, _COMMON_ERRORS)),
        "components": {"schemas": schemas, "errors": {kind: _error(kind) for kind in _ERRORS}},
    }


def _answer_of(method: Method) -> Model | None:
    answer = typing.get_type_hints(method.handler)["return"]
    return None if answer is type(None) else answer


def _method(name: str, method: Method, params: Schema, result: Schema) -> Schema:
    summary, _, more = unwrapped(method.handler.__doc__ or "").partition("\n\n")
    required = params.get("required", [])
    given = [
        _parameter(field, params["properties"][field], field in required)
        for field in method.params.model_fields
    ]
    return {
        "name": name,
        "summary": summary,
        **({"description": more} if more else {}),
        "paramStructure": "by-name",
        "params": sorted(given, key=lambda each: not each["required"]),  # OpenRPC's rule.
        "result": {"name": "result", "schema": result},
        "errors": list(map(_error_reference, method.raises)),
        "x-repeatable": method.repeatable,
        "x-refuses-repeat": method.refuses_repeat,
        "x-long-wait": method.long_wait,
    }


def _parameter(name: str, field: Schema, required: bool) -> Schema:
    schema = dict(field)
    about = {"description": schema.pop("description")} if "description" in schema else {}
    return {"name": name, **about, "required": required, "schema": schema}


def _event(kind: str, model: type[events.Event], name: str, schemas: dict[str, Schema]) -> Schema:
    """Describe an event, and make its schema exact: `type` is fixed, and nulls are left out."""
    schema = schemas[name]
    fields = schema["properties"]
    fields["type"] = {"type": "string", "const": kind}
    for field in events.OMITTED_IF_NULL:
        fields[field] |= fields[field].pop("anyOf")[0]
        schema["required"].remove(field)
    del schema["additionalProperties"]
    return {"name": kind, "durable": model.durable, "schema": {"$ref": REFERENCE + name}}


def _error(kind: str) -> Schema:
    error = error_class(kind)
    data = {"kind": kind, "retryable": error.retryable}
    return {"code": error.code, "message": _ERRORS[kind], "data": data}


def _error_reference(kind: str) -> Schema:
    return {"$ref": f"#/components/errors/{kind}"}
