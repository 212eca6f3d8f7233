"""The guard alone, for applications that bring their own driver."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native, _records
from ._errors import ConfigError
from ._generated import Dialect, Policy, ReviewFinding, ScriptStatement
from ._params import whole_text
from ._settings import PolicySource, Tenant, policy_json, settings_json, with_text_values

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

CatalogSource = str | os.PathLike[str] | Mapping[str, Any] | None


class Guard(_native.Guard):
    """Checks operations of one dialect against one policy, with no I/O.

    A guard can be shared between threads, pickled, and used after `fork`.

    Args:
        policy: The path of a TOML file, or a dict with its keys. Keywords go over it. The default allows only reads.
        catalog: The path of a file from `sandal-db schema URL --catalog`, or what `Connection.catalog` gave.
        tenant: The tenant of each check that names none.
        unmasked: Lets queries return masked columns, which a guard otherwise treats as denied.
    """

    __slots__ = ()

    def __new__(
        cls,
        dialect: Dialect,
        policy: PolicySource = None,
        *,
        catalog: CatalogSource = None,
        tenant: Tenant | None = None,
        unmasked: bool = False,
        **keywords: Unpack[Policy],
    ) -> Self:
        knowledge = {"catalog": catalog_source(catalog), "tenant": with_text_values(tenant), "unmasked": unmasked}
        return super().__new__(cls, dialect, policy_json(policy, keywords), settings_json(knowledge))

    def split(self, script: str) -> list[ScriptStatement]:
        """The statements of a script, split where the engine would split it."""
        return _records.listed(ScriptStatement, self._split(whole_text(script)))

    def review(self, script: str, *, in_transaction: bool = False) -> list[ReviewFinding]:
        """The findings on a migration. Set `in_transaction` if your tool runs the script in one transaction."""
        return _records.listed(ReviewFinding, self._review(whole_text(script), in_transaction))

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (type(self), self.dialect, self.policy, self._knowledge())

    def __repr__(self) -> str:
        return f"<Guard {self.dialect} {self.policy['mode']}>"


def restored(kind: type[Guard], dialect: Dialect, policy: Mapping[str, Any], knowledge: str) -> Guard:
    return _native.Guard.__new__(kind, dialect, policy_json(policy, {}), knowledge)


def catalog_source(catalog: CatalogSource) -> object:
    match catalog:
        case None:
            return None
        case str() | os.PathLike():
            return {"file": catalog}
        case Mapping():
            return {"json": settings_json(catalog)}
    raise ConfigError(f"a catalog must be the path of a file or a dict, not `{type(catalog).__name__}`")
