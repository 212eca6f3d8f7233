"""What every throwaway server shares: a folder, a port, a certificate and a process that cannot outlive us."""

import ctypes
import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from programs import IS_ROOT, Program

HOST, USER, PASSWORD = "127.0.0.1", "sandal", "throwaway-pw"
# A benchmark's servers wait for the disk, as those in production do. A test's need not.
IS_DURABLE = os.environ.get("SANDAL_TEST_DURABLE") == "1"
START_SECONDS = 180
PR_SET_PDEATHSIG = 1
ENVIRONMENT = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


def unprivileged() -> dict[str, Any]:
    """Arguments that make a child run as `nobody` under root, which PostgreSQL insists on."""
    if not IS_ROOT:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(path: Path) -> Path:
    """Gives a file or folder to the user that the servers run as."""
    if owner := unprivileged():
        os.chown(path, owner["user"], owner["group"])
    return path


def die_with_parent() -> None:
    """Has the kernel end the calling child if the supervisor is killed outright."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Server:
    """One server on loopback. Subclasses say how to create it, run it and tell that it answers."""

    program: Program
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = hand_over(folder)
        self.data = folder / "data"
        self.log = folder / "log"
        self.executable = self.program.path()
        self.process: subprocess.Popen[bytes] | None = None
        # Bound but not listening: the port stays ours, and refuses connections, while the server is down.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind((HOST, 0))
        self.port: int = self.reservation.getsockname()[1]
        if sys.platform != "linux":
            self.reservation.close()

    def create(self) -> None:
        """Writes the data folder."""
        raise NotImplementedError

    def arguments(self) -> list[str]:
        """The executable's arguments."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        """Whether a client would be served now. May raise `OSError` for no."""
        raise NotImplementedError

    def details(self) -> dict[str, str]:
        """How to reach the server, by the suffix of the environment variable."""
        raise NotImplementedError

    def run(self, *command: str | Path) -> None:
        """Runs a set-up command as the server's user."""
        done = subprocess.run(
            command, cwd=self.folder, env=ENVIRONMENT, input=b"", capture_output=True, check=False, **unprivileged()
        )
        if done.returncode:
            raise RuntimeError(f"`{command[0]}` failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")

    def write(self, name: str, text: str) -> Path:
        """Writes a file that the server can read."""
        (self.folder / name).write_text(text)
        return hand_over(self.folder / name)

    def certify(self) -> dict[str, str]:
        """Makes a certificate for `localhost` alone, its authority, and an authority that signed nothing."""
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "30"]
        leaf = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost"]
        leaf += ["-addext", "basicConstraints=CA:FALSE"]
        for name, extra in [("ca", []), ("other-ca", []), ("localhost", leaf)]:
            files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
            self.run("openssl", "req", "-x509", *new_key, *files, "-subj", f"/CN={name}", *extra)
        return {"CA": str(self.folder / "ca.crt"), "OTHER_CA": str(self.folder / "other-ca.crt")}

    def connect(self) -> socket.socket:
        """A plain connection to the server's port."""
        return socket.create_connection((HOST, self.port), timeout=30)

    def launch(self) -> None:
        """Starts the process. Call it on the main thread: the kernel ties the child to the thread that forked it."""
        if self.process:
            return
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.executable, *self.arguments()],
                cwd=self.folder,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent,
                **unprivileged(),
            )

    def wait_until_ready(self) -> None:
        """Returns once the server answers, or raises with the end of its log."""
        deadline = time.monotonic() + START_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.is_ready():
                    return
            except OSError:
                pass
            time.sleep(0.05)
        raise RuntimeError(f"`{self.folder.name}` did not start:\n{self.log.read_text(errors='replace')[-3000:]}")

    def stop(self, *, crash: bool) -> None:
        """Ends the process, in order or as a crash would."""
        if self.process:
            self.process.send_signal(self.crash_signal if crash else self.stop_signal)
            self.process.wait()
            self.process = None
