"""What the two MCP benchmarks share."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

# By default a tool's result is cut to fit a model's context, and the peers' results are not.
ROOMY_POLICY = "[limits]\nmax_bytes = 4000000\n"


def toolbox_command(environment: Path, url: str, folder: str) -> list[str]:
    """Google's Toolbox with one tool, `execute_sql`. It is the Go program itself, without its Python launcher."""
    program = next(environment.resolve().glob("lib/*/site-packages/toolbox_server/bin/toolbox"))
    program.chmod(0o755)
    parts = urlsplit(url)
    source = {
        "kind": "postgres",
        "host": parts.hostname,
        "port": str(parts.port),
        "database": parts.path[1:],
        "user": parts.username,
        "password": unquote(parts.password or ""),
        "queryParams": {"sslmode": "disable"},
    }
    tool = {"kind": "postgres-execute-sql", "source": "shop", "description": "Runs SQL."}
    settings = Path(folder, "toolbox.yaml")
    settings.write_text(json.dumps({"sources": {"shop": source}, "tools": {"execute_sql": tool}}))
    return [
        str(program),
        "--config",
        str(settings),
        "--disable-version-check",
        "--disable-reload",
        "--log-level",
        "ERROR",
    ]
