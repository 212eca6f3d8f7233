"""MongoDB: standalone, as a one-node replica set, and with logins enforced."""

import struct

import programs
from process import HOST, PASSWORD, USER, Server, hand_over

OP_MSG = 2013
Value = int | str | list["Value"] | dict[str, "Value"]


def encode(document: dict[str, Value]) -> bytes:
    """The little of BSON that setting up a server takes, so that no driver has to be installed."""
    body = b""
    for key, value in document.items():
        if isinstance(value, int):
            tag, data = b"\x10", struct.pack("<i", value)
        elif isinstance(value, str):
            tag, data = b"\x02", struct.pack("<i", len(value.encode()) + 1) + value.encode() + b"\0"
        elif isinstance(value, list):
            tag, data = b"\x04", encode({str(index): item for index, item in enumerate(value)})
        else:
            tag, data = b"\x03", encode(value)
        body += tag + key.encode() + b"\0" + data
    return struct.pack("<i", len(body) + 5) + body + b"\0"


class Mongodb(Server):
    """A standalone mongod that also accepts TLS, with fail points enabled."""

    program = programs.MONGODB
    options: tuple[str, ...] = ()
    login, query = "", ""

    def create(self) -> None:
        self.authorities = self.certify()
        self.write("both.pem", "".join((self.folder / f"localhost.{part}").read_text() for part in ["key", "crt"]))
        self.data.mkdir()
        hand_over(self.data)

    def arguments(self) -> list[str]:
        return [
            f"--dbpath={self.data}",
            f"--bind_ip={HOST}",
            f"--port={self.port}",
            "--nounixsocket",
            "--quiet",
            "--slowms=60000",
            "--wiredTigerCacheSizeGB=0.25",
            "--setParameter=diagnosticDataCollectionEnabled=false",
            "--setParameter=enableTestCommands=1",
            "--tlsMode=allowTLS",
            "--tlsCertificateKeyFile=both.pem",
            "--tlsCAFile=ca.crt",
            "--tlsAllowConnectionsWithoutCertificates",
            *self.options,
        ]

    def command(self, command: dict[str, Value]) -> bytes:
        """Runs a command on `admin`, and returns the raw reply."""
        body = bytes(5) + encode({**command, "$db": "admin"})
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(struct.pack("<4i", len(body) + 16, 1, 0, OP_MSG) + body)
            return replies.read(max(int.from_bytes(replies.read(4), "little") - 4, 0))

    def is_ready(self) -> bool:
        return b"\x08isWritablePrimary\0\x01" in self.command({"hello": 1})

    def details(self) -> dict[str, str]:
        return {"URL": f"mongodb://{self.login}{HOST}:{self.port}/{self.query}", **self.authorities}


class MongodbReplicaSet(Mongodb):
    """A one-node replica set, which has transactions."""

    options = ("--replSet=sandal", "--oplogSize=64", "--setParameter=minSnapshotHistoryWindowInSeconds=5")
    query = "?directConnection=true"

    def is_ready(self) -> bool:
        if super().is_ready():
            return True
        members: Value = [{"_id": 0, "host": f"{HOST}:{self.port}"}]
        self.command(
            {"replSetInitiate": {"_id": "sandal", "members": members, "writeConcernMajorityJournalDefault": 0}}
        )
        return False


class MongodbAuth(Mongodb):
    """A standalone mongod that enforces roles."""

    options = ("--auth",)
    login, query = f"{USER}:{PASSWORD}@", "?authSource=admin"

    def is_ready(self) -> bool:
        # Only the first user can be made without a login, so after a restart this changes nothing.
        self.command({"createUser": USER, "pwd": PASSWORD, "roles": ["root"]})
        return super().is_ready()
