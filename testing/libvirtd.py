"""A private, unprivileged libvirtd, whose guests QEMU runs."""

import contextlib
import os
import pwd
import socket
from pathlib import Path
from typing import Any

import psutil

from .process import Process
from .server import PrivateServer, find_program
from .waiting import wait_until


class Libvirtd(PrivateServer):
    """A private libvirtd. Its guests outlive a restart, and end when it is closed."""

    ready_text = ""  # it prints nothing, so `start` waits for the socket

    @property
    def uri(self) -> str:
        return f"qemu+unix:///session?socket={self._socket}"

    @property
    def _socket(self) -> Path:
        return self.folder / "run/libvirt/libvirt-sock"

    def shared_folder(self, name: str) -> Path:
        """Make a folder whose files QEMU can open, whoever writes them."""
        path = self.folder / name
        path.mkdir()
        self._hand_over(path)
        path.chmod(0o2770)
        return path

    def start(self) -> None:
        super().start()
        wait_until(self._listening)

    def close(self) -> None:
        try:
            self.stop()
            self._end_guests()
        finally:
            super().close()

    def _prepare(self) -> None:
        self._program = find_program("libvirtd", "libvirt-daemon", ["/usr/sbin"])
        find_program("qemu-system-x86_64", "qemu-system-x86")
        self._account: dict[str, Any] = {}
        if os.geteuid() == 0:  # as root, it would be the machine's system daemon
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self.folder / "run").mkdir(mode=0o700)
        (self.folder / "config/libvirt").mkdir(parents=True)
        # Otherwise each guest's output needs virtlogd.
        (self.folder / "config/libvirt/qemu.conf").write_text('stdio_handler = "file"\n')
        for path in (self.folder, *self.folder.rglob("*")):
            self._hand_over(path)

    def _launch(self, log: Path) -> Process:
        places = {
            "HOME": self.folder,
            "XDG_RUNTIME_DIR": self.folder / "run",
            "XDG_CONFIG_HOME": self.folder / "config",
            "XDG_CACHE_HOME": self.folder / "cache",
            "XDG_DATA_HOME": self.folder / "data",
        }
        env = {name: str(path) for name, path in places.items()} | {"LIBVIRT_AUTOSTART": "0"}
        return Process([self._program], log, env, **self._account)

    def _hand_over(self, path: Path) -> None:
        if self._account:
            os.chown(path, self._account["user"], self._account["group"])

    def _listening(self) -> bool:
        assert self.process.running, f"libvirtd has exited:\n{self.process.output()}"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    def _end_guests(self) -> None:
        """QEMU detaches from libvirtd, so each guest is found by its pid file."""
        for path in self.folder.glob("run/libvirt/qemu/run/*.pid"):
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied, ValueError):
                guest = psutil.Process(int(path.read_text()))
                if any(str(self.folder) in word for word in guest.cmdline()):  # not a reused pid
                    guest.kill()
