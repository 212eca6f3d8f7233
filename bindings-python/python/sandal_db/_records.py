"""Builds the generated records from the JSON that the native module gives."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from . import _generated
from ._generated import DryRun, Finding

Record = TypeVar("Record")
Builder = Callable[[Any], Any]


def fields(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """The keywords that make a `kind`, with each record among them built."""
    builders = field_builders(kind)
    return {name: builders[name](value) for name, value in values.items() if name in builders}


def listed(kind: type[Record], text: str | None) -> list[Record]:
    return [kind(**fields(kind, values)) for values in json.loads(text)] if text else []


@cache
def field_builders(kind: type) -> dict[str, Builder]:
    return {name: builder(hint) for name, hint in get_type_hints(kind).items()}


def builder(hint: Any) -> Builder:
    if getattr(hint, "__module__", None) == _generated.__name__:
        return lambda values: None if values is None else hint(**fields(hint, values))
    inner = next((each for each in map(builder, get_args(hint)) if each is not unchanged), unchanged)
    if get_origin(hint) is list and inner is not unchanged:
        return lambda items: None if items is None else [*map(inner, items)]
    return inner


def unchanged(value: Any) -> Any:
    return value


def findings(text: str) -> list[Finding]:
    return listed(Finding, text)


def dry_runs(text: str) -> list[DryRun]:
    return listed(DryRun, text)
