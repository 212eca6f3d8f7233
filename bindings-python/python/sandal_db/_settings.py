"""What the host decides: the policy, the context of a call, and approvals."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from numbers import Integral
from typing import Any
from uuid import UUID

from ._errors import ConfigError, UsageError

Tenant = str | int | UUID


@dataclass(frozen=True)
class Approval:
    """Consent to execute a preview. Build it from what a person said, never from a model's output."""

    by: str
    """The person, for the audit log."""
    phrase: str | None = None
    """What they typed, where the preview has a phrase."""
    max_affected: int | None = None
    """The most rows that may change, cascades included, in place of the preview's counts."""
    accept_uncounted: bool = False
    """Lets a write that could not be counted run with no ceiling."""
    preview: str | None = None
    """The id of the only preview that it is valid for."""


PolicySource = str | os.PathLike[str] | Mapping[str, Any] | None


def policy_json(policy: PolicySource, keywords: Mapping[str, Any]) -> str:
    if isinstance(policy, (str, os.PathLike)):
        return settings_json({"file": policy, "layers": [keywords]})
    return settings_json({"layers": [keywords] if policy is None else [policy, keywords]})


def with_text_values(context: Any) -> Any:
    """A context with its ids as text. Anything that is no id stays as it is, for the native module to refuse."""
    match context:
        case Mapping():
            return {key: with_text_values(value) for key, value in context.items()}
        case Enum():
            return with_text_values(context.value)
        case bool():
            return context
        case Integral():
            return str(int(context))
        case _ if isinstance(context, UUID) or type(context).__name__ == "ObjectId":
            return str(context)
    return context


def tenant_text(tenant: object) -> str:
    text = with_text_values(tenant)
    if not isinstance(text, str):
        raise UsageError(f"a tenant is a str, an int or a UUID, not `{type(tenant).__name__}`")
    return text


def settings_json(settings: Mapping[str, Any]) -> str:
    def plain(value: object) -> object:
        match value:
            case timedelta():
                return f"{value // timedelta(microseconds=1)}us"
            case os.PathLike():
                return os.fsdecode(value)
            case Mapping():
                return dict(value)
            case Collection():
                return list(value)
        raise TypeError(f"a value of type `{type(value).__name__}` has no meaning here")

    try:
        return json.dumps(settings, default=plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"bad setting: {error}") from None
