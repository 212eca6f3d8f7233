"""Turns queries and parameters into what the native module reads."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from numbers import Integral
from typing import Any
from uuid import UUID

from ._cells import EPOCH
from ._errors import UsageError

Query = str | Mapping[str, Any]
Params = Sequence[Any] | Mapping[str, Any]

LONE_SURROGATE = re.compile("[\ud800-\udfff]")
REGEX_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def statement(dialect: str, query: Query, params: Params, placeholders: str | None) -> dict[str, Any]:
    values: dict[str, Any]
    if dialect == "mongodb":
        values = {"listed": [{"json": extended(value)} for value in listed(params)]}
    elif not isinstance(query, str):
        raise UsageError(f"a SQL query must be a str, not `{type(query).__name__}`")
    elif isinstance(params, (list, tuple)) or not isinstance(params, Mapping):
        values = {"listed": [sql_value(value) for value in listed(params)]}
    else:
        values = {"named": {name: sql_value(value) for name, value in params.items()}}
    text = operation(query)
    return {"query": text, "params": values, "placeholders": placeholders, "written": text is query}


def guard_input(query: Query, params: Params | None) -> tuple[str, str | None, bool]:
    text = whole_text(operation(query))
    return text, None if params is None else json.dumps(extended(listed(params))), text is query


def whole_text(text: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"expected a str, not `{type(text).__name__}`")
    if LONE_SURROGATE.search(text):
        raise UsageError("the query holds half of a surrogate pair, which is not text")
    return text


def operation(query: Query) -> str:
    if isinstance(query, str):
        return query
    if not isinstance(query, Mapping):
        raise UsageError(f"a query must be a str, or for MongoDB a dict, not `{type(query).__name__}`")
    return json.dumps(extended(query), ensure_ascii=False)


def listed(params: Params) -> Sequence[Any]:
    if not isinstance(params, (list, tuple)):
        raise UsageError(
            f"`params` must be a list or tuple with a value for each placeholder, not `{type(params).__name__}`"
        )
    return params


def sql_value(value: Any, nested: bool = False) -> Any:
    """The tagged form of a parameter. Numbers travel as text, so that none is rounded on the way."""
    match value:
        case None:
            return "null"
        case Enum():
            return sql_value(value.value, nested)
        case str():
            return {"text": value}
        case bool():
            return {"bool": value}
        case int() | Integral():
            return {"int" if -(2**63) <= int(value) < 2**63 else "decimal": str(int(value))}
        case float():
            return {"float": repr(float(value))}
        case Decimal():
            return {"decimal": format(value, "f")}
        case datetime():
            return {"timestamp": value.isoformat(" ")}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case UUID():
            return {"uuid": str(value)}
        case timedelta():
            return {"interval": clock_time(value)}
        case bytes() | bytearray() | memoryview():
            return {"bytes": list(bytes(value))}
        case list() | tuple():
            return {"array": [sql_value(element, True) for element in value]}
        case Mapping() if nested:
            return {"json": value}
        case Mapping():
            return {"text": dumps(value, _encode_unescaped)}
    raise unfit(value)


def clock_time(length: timedelta) -> str:
    """`-30:00:01.000000`, which is both a PostgreSQL interval and a MySQL time."""
    hours, rest = divmod(abs(length), timedelta(hours=1))
    sign = "-" if length < timedelta() else ""
    return f"{sign}{hours}:{rest.seconds // 60:02}:{rest.seconds % 60:02}.{rest.microseconds:06}"


def extended(value: Any) -> Any:
    """The Extended JSON of a value, with the BSON type that PyMongo would give it."""
    match value:
        case Mapping():
            if not all(isinstance(key, str) for key in value):
                raise UsageError("every key of a document must be a str")
            return {key: extended(item) for key, item in value.items()}
        # Some of these extend str, int or bytes. `Code` must not pass for a string.
        case _ if any(kind.__module__.startswith("bson.") for kind in type(value).__mro__):
            from bson import json_util

            return json.loads(json_util.dumps(value, json_options=json_util.CANONICAL_JSON_OPTIONS))
        case Enum():
            return extended(value.value)
        case None | bool() | str():
            return value
        case int() | Integral() if -(2**63) <= int(value) < 2**63:
            return int(value) if -(2**31) <= int(value) < 2**31 else {"$numberLong": str(int(value))}
        case int():
            raise UsageError("MongoDB has no integer of more than 64 bits; pass a Decimal")
        case float():
            return {"$numberDouble": json.dumps(value)}
        case Decimal():
            return {"$numberDecimal": str(value)}
        case datetime():
            moment = value.replace(tzinfo=timezone.utc) if value.utcoffset() is None else value
            return {"$date": {"$numberLong": str((moment - EPOCH) // timedelta(milliseconds=1))}}
        case UUID():
            return {"$binary": {"base64": b64encode(value.bytes).decode(), "subType": "04"}}
        case bytes() | bytearray() | memoryview():
            return {"$binary": {"base64": b64encode(value).decode(), "subType": "00"}}
        case re.Pattern() if isinstance(value.pattern, str):
            options = "".join(letter for letter, flag in REGEX_FLAGS.items() if value.flags & flag)
            return {"$regularExpression": {"pattern": value.pattern, "options": options}}
        case list() | tuple():
            return [extended(element) for element in value]
    raise unfit(value)


def unfit(value: object) -> UsageError:
    return UsageError(f"a value of type `{type(value).__name__}` cannot be sent to the database")


def plain(value: object) -> object:
    """The JSON of the types that a domain tool's arguments or a JSON parameter may hold."""
    match value:
        case Mapping():
            return dict(value)
        case Enum():
            return value.value
        case Decimal():
            return format(value, "f")
        case date() | time():
            return value.isoformat()
        case _ if isinstance(value, UUID) or type(value).__name__ == "ObjectId":
            return str(value)
    raise unfit(value)


_encode = json.JSONEncoder(default=plain, allow_nan=False).encode
# A text or `json` column keeps the text as it is sent.
_encode_unescaped = json.JSONEncoder(default=plain, allow_nan=False, ensure_ascii=False).encode


def dumps(value: object, encode: Callable[[object], str] = _encode) -> str:
    try:
        return encode(value)
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"bad argument: {error}") from None
