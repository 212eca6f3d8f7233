"""The constructors that the native module calls for values in rows. It imports this on first use."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from json import JSONDecoder, loads
from typing import Any
from uuid import UUID

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)

decimal = Decimal
date = datetime.date.fromisoformat
time = datetime.time.fromisoformat
timestamp = datetime.datetime.fromisoformat
uuid = UUID
_decode = JSONDecoder().raw_decode


def json(text: str) -> Any:
    return _decode(text.lstrip())[0]


def instant(milliseconds: int) -> Any:
    try:
        return EPOCH + datetime.timedelta(0, 0, 0, milliseconds)
    except OverflowError:
        return {"$date": {"$numberLong": str(milliseconds)}}


@cache
def _bson() -> tuple[Callable[[bytes], Any], Callable[[str], Any]]:
    """Without PyMongo, its types stay in Extended JSON, which Sandal takes back as the same values."""
    try:
        from bson import ObjectId, json_util
    except ImportError:
        return lambda raw: {"$oid": raw.hex()}, loads
    return ObjectId, json_util.loads


def object_id(raw: bytes) -> Any:
    return _bson()[0](raw)


def extended(text: str) -> Any:
    return _bson()[1](text)
