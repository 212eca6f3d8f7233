"""What the host decides: the policy, the context of a call, and approvals."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from numbers import Integral
from typing import Any, Literal, TypedDict
from uuid import UUID

from ._errors import ConfigError, UsageError
from ._findings import Decision, Tier

Tenant = str | int | UUID


class Budget(TypedDict):
    rows: int
    per: str | timedelta


class Limits(TypedDict, total=False):
    default_rows: int
    max_rows: int
    max_bytes: int
    max_query_bytes: int
    timeout: str | timedelta
    lock_timeout: str | timedelta
    ddl_timeout: str | timedelta
    max_cost: float
    pinned_rows: int
    trigger_rows: int
    preview_for: str | timedelta
    undo_for: str | timedelta
    unasked: Budget


class Mask(TypedDict, total=False):
    show: Literal["hidden", "last4", "token"]
    lookup: bool


class Access(TypedDict, total=False):
    schemas: Collection[str]
    tables: Collection[str]
    deny_tables: Collection[str]
    deny_columns: Collection[str]
    functions: Collection[str]
    write_tables: Collection[str]
    masks: Mapping[str, Literal["hidden", "last4", "token"] | Mask]
    may_be_absent: Collection[str]


class Tenancy(TypedDict, total=False):
    column: str
    shared: Collection[str]
    setting: str
    type: str
    tables: Mapping[str, str | Mapping[Literal["via"], str]]


class Policy(TypedDict, total=False):
    """The keys of a policy file. Each is also a keyword of `Guard`, `connect` and `connect_async`."""

    mode: Literal["read-only", "read-write"]
    threshold: int
    strict: bool
    allow_full_wipe: bool
    allow_admin: bool
    placeholders: Literal["native", "pyformat", "format", "named"]
    decisions: Mapping[Tier, Decision]
    limits: Limits
    access: Access
    tenancy: Tenancy
    tools: Mapping[str, Mapping[str, Any]]


class Context(TypedDict, total=False):
    """Who is asking. It goes into audit records and domain tools, and comes from the host, never from a model."""

    requester: str
    tenant: Tenant
    tool: str
    client: str
    model: str
    prompt_version: str
    contract_version: str
    trace_id: str
    """Ties audit records to the host's own traces."""
    role: str
    """A PostgreSQL role to take for each transaction."""
    settings: Mapping[str, str | int | UUID]
    """PostgreSQL settings for each transaction, such as the `app.tenant_id` of a row-level security policy."""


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
