"""The guard alone, for applications that bring their own driver."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native
from ._findings import Dialect
from ._settings import Policy, PolicySource, policy_json

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Guard(_native.Guard):
    """Checks operations of one dialect against one policy, with no I/O.

    `policy` is the path of a TOML file or a dict with its keys, and keywords go over it. The default allows only reads.
    A guard can be shared between threads, pickled, and used after `fork`.
    """

    __slots__ = ()

    def __new__(cls, dialect: Dialect, policy: PolicySource = None, **keywords: Unpack[Policy]) -> Self:
        return super().__new__(cls, dialect, policy_json(policy, keywords))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dialect, self.policy)

    def __repr__(self) -> str:
        return f"<Guard {self.dialect} {self.policy['mode']}>"
