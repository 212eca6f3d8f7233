"""MySQL and MariaDB."""

import programs
from process import HOST, IS_DURABLE, PASSWORD, USER, Server

HANDSHAKE_VERSION = 10


class Mysql(Server):
    """MySQL with TLS."""

    program = programs.MYSQL
    tuning: tuple[str, ...] = ("--innodb-redo-log-capacity=32M", "--mysqlx=OFF", "--skip-log-bin")

    def create(self) -> None:
        self.authorities = self.certify()
        login = f"'{USER}'@'%'"
        self.write(
            "init.sql",
            f"CREATE USER IF NOT EXISTS {login} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {login} WITH GRANT OPTION;\n"
            "DROP USER IF EXISTS 'root'@'localhost', 'root'@'127.0.0.1', 'root'@'::1', ''@'localhost';\n",
        )
        self.initialize()

    def initialize(self) -> None:
        """Writes the system tables."""
        self.run(self.executable, *self.storage(), "--initialize-insecure")

    def storage(self) -> list[str]:
        """The options that creating and running share."""
        hasty = ["--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF"]
        return [
            "--no-defaults",
            f"--datadir={self.data}",
            f"--tmpdir={self.folder}",
            "--innodb-buffer-pool-size=64M",
            *([] if IS_DURABLE else hasty),
            "--innodb-use-native-aio=OFF",
            *self.tuning,
        ]

    def arguments(self) -> list[str]:
        return [
            *self.storage(),
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            f"--pid-file={self.folder}/pid",
            f"--init-file={self.folder}/init.sql",
            f"--ssl-ca={self.folder}/ca.crt",
            f"--ssl-cert={self.folder}/localhost.crt",
            f"--ssl-key={self.folder}/localhost.key",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+00:00",
            "--max-connections=300",
            "--max-allowed-packet=256M",
            "--skip-name-resolve",
        ]

    def is_ready(self) -> bool:
        with self.connect() as connection:
            return connection.recv(5)[4:] == bytes([HANDSHAKE_VERSION])

    def details(self) -> dict[str, str]:
        url = f"mysql://{USER}:{PASSWORD}@{HOST}:{self.port}"
        return {"URL": url, "SOCKET": f"{self.folder}/socket", **self.authorities}


class Mysql8(Mysql):
    """MySQL 8.0, the oldest that Sandal supports."""

    program = programs.MYSQL_8


class Mariadb(Mysql):
    """MariaDB with TLS."""

    program = programs.MARIADB
    tuning = ("--innodb-log-file-size=32M",)

    def initialize(self) -> None:
        self.run("mariadb-install-db", *self.storage(), "--skip-test-db", "--skip-name-resolve")

    def arguments(self) -> list[str]:
        return [*super().arguments(), f"--plugin-dir={programs.mariadb_plugins()}"]
