"""The child process that opens a SQLite file, so that its locks and those of `sqlite3` can see each other."""

import os
import sys

from . import _native

# It loads the native module alone, which takes a fraction of the time of the whole package.
PROGRAM = "import sys; sys.path.append(sys.argv[1]); import _native; _native.serve_sqlite()"


def launcher() -> dict[str, object]:
    folder = os.path.dirname(os.path.abspath(_native.__file__))
    return {"program": interpreter(), "arguments": ["-I", "-S", "-c", PROGRAM, folder], "environment": {}}


def interpreter() -> str:
    """In a frozen or embedding program, such as uWSGI, `sys.executable` is that program and must not be run again."""
    is_python = os.path.basename(sys.executable or "").lower().startswith(("python", "pypy"))
    return sys.executable if is_python and not getattr(sys, "frozen", False) else "python3"
