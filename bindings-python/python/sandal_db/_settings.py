"""What the host decides: the policy, the context of a call, and approvals."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict

from ._errors import ConfigError
from ._findings import Decision, Tier


class Limits(TypedDict, total=False):
    default_rows: int
    max_rows: int
    max_bytes: int
    max_query_bytes: int
    timeout: str | timedelta
    lock_timeout: str | timedelta
    ddl_timeout: str | timedelta
    max_cost: float


class Access(TypedDict, total=False):
    schemas: Collection[str]
    tables: Collection[str]
    deny_tables: Collection[str]
    deny_columns: Collection[str]
    functions: Collection[str]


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
    tools: Mapping[str, Mapping[str, Any]]


class Context(TypedDict, total=False):
    """Who is asking. It goes into audit records and domain tools, and comes from the host, never from a model."""

    requester: str
    tenant: str
    tool: str
    client: str
    model: str
    prompt_version: str
    contract_version: str
    role: str
    """A PostgreSQL role to take for each transaction."""
    settings: Mapping[str, str]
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
