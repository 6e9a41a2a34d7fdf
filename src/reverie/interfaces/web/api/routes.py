"""Build a route from a method's signature, so that the API and its document can't drift from the library."""

import inspect
from annotationlib import Format
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from fastapi import APIRouter, Body, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, create_model
from pydantic_core import to_json

from reverie import Vault
from reverie.interfaces.arguments import resolve_scope_name
from reverie.interfaces.web.api.endpoints import Endpoint
from reverie.interfaces.web.middleware import RequestVault
from reverie.serialization import to_json_value
from reverie.study.library import Study

Integer = Annotated[int, Field(ge=-(2**53), le=2**53)]  # exact in JSON, and within SQLite's range


def build_json_response(result: Any) -> Response:
    return Response(to_json(to_json_value(result)), media_type="application/json")


def add_route(router: APIRouter, endpoint: Endpoint) -> None:
    method = getattr(Study if endpoint.tag == "study" else Vault, endpoint.method)
    hints = get_type_hints(method) | dict(endpoint.narrowed_types)
    declared_parameters = inspect.signature(method, annotation_format=Format.STRING).parameters
    parameters = [
        parameter
        for parameter in declared_parameters.values()
        if parameter.name not in ("self", *endpoint.excluded_parameters)
    ]
    variadic_name = next((parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "")
    model = _build_body_model(endpoint, parameters, hints)

    def handle_request(vault: RequestVault, body: Any = None) -> Response:
        arguments = dict(body or model())
        if arguments.get("scope"):
            arguments["scope"] = resolve_scope_name(vault, arguments["scope"])
        if arguments.get("scopes"):
            arguments["scopes"] = [name and resolve_scope_name(vault, name) for name in arguments["scopes"]]
        positional = [
            arguments.pop(parameter.name)
            for parameter in parameters
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and variadic_name
        ]
        positional += arguments.pop(variadic_name, ())
        return build_json_response(method(vault.study if endpoint.tag == "study" else vault, *positional, **arguments))

    is_body_required = any(field.is_required() for field in model.model_fields.values())
    body = inspect.Parameter("body", inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[model, Body()])
    signature = inspect.signature(handle_request)
    handle_request.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[signature.parameters["vault"], body if is_body_required else body.replace(default=None)]
    )
    router.add_api_route(
        f"/{endpoint.path}",
        handle_request,
        methods=["POST"],
        response_model=hints["return"],
        operation_id=endpoint.path.replace("/", "_"),
        summary=endpoint.method,
        description=inspect.getdoc(method),
        tags=[endpoint.tag],
    )


def _build_body_model(
    endpoint: Endpoint, parameters: list[inspect.Parameter], hints: dict[str, Any]
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in parameters:
        annotation, default = hints[parameter.name], parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            annotation, default = Sequence[annotation], ()  # type: ignore[valid-type]
        fields[parameter.name] = (_to_json_annotation(annotation), ... if default is parameter.empty else default)
    name = "".join(endpoint.path.replace("/", "_").title().split("_")) + "Arguments"
    return create_model(name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def _to_json_annotation(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return reduce(or_, map(_to_json_annotation, arguments))
    if origin in (Iterable, Sequence, Collection):
        return list[_to_json_annotation(arguments[0])]  # type: ignore[misc]
    if origin is Mapping:
        return dict[str, Any]
    return AwareDatetime if annotation is datetime else Integer if annotation is int else annotation
