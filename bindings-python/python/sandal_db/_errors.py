"""The exceptions, and which code raises which."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Verdict, _Reply
    from ._results import Preview


class SandalError(Exception):
    """A refusal or a failure. `str()` gives the cause and what to do about it, fit to hand back to a model."""

    code: str = "internal"
    """Why it happened, such as `blocked`. The codes stay the same in every release."""
    hint: str | None = None
    """What to do instead."""
    sqlstate: str | None = None
    """The server's SQLSTATE, or the error code of SQLite or MongoDB."""
    verdict: Verdict | None = None
    """The verdict, if the operation got as far as having one. Pickling the error leaves it behind."""
    preview: Preview | None = None
    """The write as it stands now, if it exceeded its approval or went stale. Approve this one to go on."""

    # Tracebacks name the public module.
    __module__ = "sandal_db"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = SandalError.__module__

    def __reduce__(self) -> tuple[Any, ...]:
        native = ("verdict", "preview")
        return type(self), self.args, {name: value for name, value in vars(self).items() if name not in native}


class UsageError(SandalError, ValueError):
    """An argument does not fit, or the call is of the wrong kind for the statement."""

    code = "invalid_argument"


class ConfigError(UsageError):
    """A bad URL, policy or option."""

    code = "config"


class BlockedError(SandalError):
    """Sandal refused the operation, or rolled it back."""


class ExceededError(BlockedError):
    """The write would have changed more rows than were approved, so it changed none."""

    approved: int
    actual: int


class StalePreviewError(BlockedError):
    """A value that the write would overwrite has changed since the preview, so it changed nothing."""


class UndoConflictError(BlockedError):
    """The write cannot be undone: its rows have changed since, or are not kept."""


class ApprovalError(SandalError):
    """The write has no valid approval, or its preview was altered, has expired or has been answered."""


class AuditError(SandalError):
    """The audit record could not be written, so the operation was refused."""


class DatabaseError(SandalError):
    """The database failed, or refused the statement."""


class ConnectionFailedError(DatabaseError):
    """The server could not be reached, refused the login, or went away."""


class QueryTimeoutError(DatabaseError):
    """The statement ran out of time, or waited too long for a lock."""


class OutcomeUnknownError(DatabaseError):
    """The connection died at a point where the write may or may not have been applied."""


CLASSES: dict[str, type[SandalError]] = {
    "config": ConfigError,
    "invalid_argument": UsageError,
    "blocked": BlockedError,
    "too_costly": BlockedError,
    "idempotency_conflict": BlockedError,
    "exceeded": ExceededError,
    "stale_preview": StalePreviewError,
    "undo_conflict": UndoConflictError,
    "not_found": UsageError,
    "preview_expired": ApprovalError,
    "needs_approval": ApprovalError,
    "declined": ApprovalError,
    "preview_mismatch": ApprovalError,
    "preview_used": ApprovalError,
    "audit": AuditError,
    "connection": ConnectionFailedError,
    "timeout": QueryTimeoutError,
    "outcome_unknown": OutcomeUnknownError,
    "database": DatabaseError,
}


def from_failure(details: str, verdict: Verdict | None, preview: _Reply | None) -> SandalError:
    """The native module calls this to build what it raises."""
    fields = json.loads(details)
    error = CLASSES.get(fields["code"], SandalError)(fields.pop("text"))
    vars(error).update(fields, verdict=verdict)
    if preview:
        # That module imports this one.
        from . import _results

        error.preview = _results.preview(preview)
    return error
