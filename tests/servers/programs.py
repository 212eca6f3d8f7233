"""Finds each server's program, and installs it when it is missing."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

IS_ROOT = os.geteuid() == 0
# Under root the servers run as `nobody`, who may be unable to enter the clone or root's home.
CACHE = Path("/var/cache/sandal-tests") if IS_ROOT else Path.home() / ".cache/sandal-tests"


@dataclass(frozen=True)
class Program:
    """A server's executable: where systems install it, and which packages bring it."""

    name: str
    executable: str
    installed: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    debian: tuple[str, ...] = ()

    def path(self) -> Path:
        """The executable, installed first if need be."""
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._find():
                self._install()
        found = self._find()
        if not found:
            sys.exit(f"`{self.executable}` is still missing after its installation")
        return found

    def _find(self) -> Path | None:
        candidates = [*self.installed, str(CACHE / self.name / "bin" / self.executable)]
        return next((Path(found) for found in map(shutil.which, candidates) if found), None)

    def _install(self) -> None:
        print(f"installing {self.name}", file=sys.stderr)
        if self.conda:
            installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
            channel = ["--override-channels", "-c", "conda-forge"]
            commands = [[installer or "", "create", "-qy", "-p", str(CACHE / self.name), *channel, *self.conda]]
        else:
            installer = shutil.which("apt-get")
            apt = [*([] if IS_ROOT else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
            commands = [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", *self.debian]]
        if not installer:
            needed = "micromamba" if self.conda else "apt-get"
            sys.exit(f"{self.name} is missing, and so is {needed}: install either, or name a server in the environment")
        for command in commands:
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def mariadb_plugins() -> Path:
    """MariaDB's plugins. Debian's package of them would also start a server, so it is only unpacked."""
    unpacked = CACHE / "mariadb-plugins"
    folders = [Path("/usr/lib/mysql/plugin"), unpacked / "usr/lib/mysql/plugin"]
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for folder in folders:
            if (folder / "auth_ed25519.so").exists():
                return folder
        unpacked.mkdir(exist_ok=True)
        download = "apt-get -qq download mariadb-server"
        script = f"({download} || (apt-get -qq update && {download})) && dpkg-deb -x *.deb . && rm *.deb"
        subprocess.run(["sh", "-c", script], cwd=unpacked, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    return folders[-1]


def _postgres(version: int) -> Program:
    installed = (f"/usr/lib/postgresql/{version}/bin/postgres",)
    return Program(f"postgres{version}", "postgres", installed, conda=(f"postgresql={version}", "tzdata"))


POSTGRES = Program("postgres", "postgres", conda=("postgresql=18", "pgvector"))
POSTGRES_15 = _postgres(15)
POSTGRES_12 = _postgres(12)
PGBOUNCER = Program("pgbouncer", "pgbouncer", ("pgbouncer", "/usr/sbin/pgbouncer"), debian=("pgbouncer",))
# An installed `mysqld` is often MariaDB under another name, so it is not looked for.
MYSQL = Program("mysql", "mysqld", conda=("mysql-server=9",))
MYSQL_8 = Program("mysql8", "mysqld", conda=("mysql-server=8.0",))
MARIADB = Program(
    "mariadb", "mariadbd", ("mariadbd", "/usr/sbin/mariadbd"), debian=("mariadb-server-core", "mariadb-client-core")
)
MONGODB = Program("mongodb", "mongod", ("mongod",), conda=("mongodb=8",))
