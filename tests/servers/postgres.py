"""PostgreSQL, and PgBouncer in front of it."""

import signal
import struct
from pathlib import Path
from urllib.parse import unquote, urlsplit

import programs
from process import HOST, IS_DURABLE, PASSWORD, USER, Server


def asks_for_password(server: Server, user: str) -> bool:
    """Sends a start-up message. A server that is still starting answers with an error instead."""
    body = struct.pack("!i", 3 << 16) + f"user\0{user}\0database\0postgres\0\0".encode()
    with server.connect() as connection:
        connection.sendall(struct.pack("!i", len(body) + 4) + body)
        return connection.recv(1) == b"R"


class Postgres(Server):
    """PostgreSQL 18 with TLS, pgvector and pg_trgm."""

    program = programs.POSTGRES
    stop_signal = signal.SIGINT
    crash_signal = signal.SIGQUIT

    def create(self) -> None:
        self.authorities = self.certify()
        password = self.write("password", PASSWORD)
        options = [f"--username={USER}", f"--pwfile={password}", "--auth=scram-sha-256", "--encoding=UTF8"]
        self.run(self.executable.with_name("initdb"), "--no-sync", "--no-locale", *options, self.data)

    def arguments(self) -> list[str]:
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": self.folder,
            "ssl": "on",
            "ssl_cert_file": self.folder / "localhost.crt",
            "ssl_key_file": self.folder / "localhost.key",
            "timezone": "UTC",
            "max_connections": 300,
            "shared_buffers": "64MB",
            "fsync": "on" if IS_DURABLE else "off",
            "full_page_writes": "on" if IS_DURABLE else "off",
            "autovacuum": "off",
            "jit": "off",
            "log_min_messages": "fatal",
            "log_min_error_statement": "panic",
        }
        return ["-D", str(self.data), *(f"--{name}={value}" for name, value in settings.items())]

    def is_ready(self) -> bool:
        return asks_for_password(self, USER)

    def details(self) -> dict[str, str]:
        url = f"postgres://{USER}:{PASSWORD}@{HOST}:{self.port}/postgres"
        return {"URL": url, "SOCKET": str(self.folder), **self.authorities}


class Postgres15(Postgres):
    """PostgreSQL 15."""

    program = programs.POSTGRES_15


class Postgres12(Postgres):
    """PostgreSQL 12, the oldest that Sandal supports."""

    program = programs.POSTGRES_12


class Pgbouncer(Server):
    """PgBouncer in transaction mode, for every database and role of the server behind it."""

    program = programs.PGBOUNCER
    stop_signal = signal.SIGQUIT

    def __init__(self, folder: Path, upstream: str) -> None:
        super().__init__(folder)
        self.upstream = urlsplit(upstream)
        self.user = unquote(self.upstream.username or USER)

    def create(self) -> None:
        users = self.write("users", f'"{self.user}" "{unquote(self.upstream.password or "")}"\n')
        lines = [
            "[databases]",
            f"* = host={self.upstream.hostname} port={self.upstream.port or 5432} auth_user={self.user}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            f"auth_file = {users}",
            "pool_mode = transaction",
            "default_pool_size = 8",
            "max_client_conn = 300",
            # Successive transactions of one client then really land on different connections.
            "server_round_robin = 1",
            "server_login_retry = 1",
            "autodb_idle_timeout = 60",
            "log_connections = 0",
            "log_disconnections = 0",
        ]
        self.write("pgbouncer.ini", "\n".join(lines) + "\n")

    def arguments(self) -> list[str]:
        return ["pgbouncer.ini"]

    def is_ready(self) -> bool:
        return asks_for_password(self, self.user)

    def details(self) -> dict[str, str]:
        login, at, _ = self.upstream.netloc.rpartition("@")
        return {"URL": self.upstream._replace(netloc=f"{login}{at}{HOST}:{self.port}", query="").geturl()}
