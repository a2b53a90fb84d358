"""A real OpenSSH server on loopback. With root it runs on a machine of its own, made of a mount namespace."""

import getpass
import os
import shlex
import socket
import subprocess
import time
from pathlib import Path

import paramiko

from .host import IS_ROOT
from .requirements import require_program

PASSWORD = "lab password"
# What crypt(3) makes of PASSWORD.
_HASH = "$6$gpufleet$1G8p0iK1t4y/wmBgLheGhJA0HJmXsba5xnnFk9gQySBQ39qP3bqwEi/Anjg.o/BilaI5Qk3rHbpjrVt7ZSw8E/"
# With root only. Each may use sudo in another way; `plain` not at all.
LOGINS = {"plain": 64001, "ops": 64002, "ops-password": 64003, "ops-tty": 64004}
_SUDOERS = """\
Defaults:ops-tty requiretty, use_pty
ops,ops-tty ALL=(ALL) NOPASSWD: ALL
ops-password ALL=(ALL) ALL
"""


class OpenSsh:
    """`shell` takes the place of /bin/sh on that machine, and by default it has no Python."""

    def __init__(self, directory, shell="dash", has_python=False):
        self._sshd = require_program("sshd", "openssh-server")
        self._shell, self._has_python = shell, has_python
        self._directory = Path(directory) / "sshd"
        self._directory.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        host_key, client_key = self._key("host_key"), self._key("client_key")
        self._write("authorized_keys", f"{client_key}\n")
        self.known_hosts = self._write("known_hosts", f"[127.0.0.1]:{self.port} {host_key}\n")
        self._write(
            "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self._directory}/host_key\nPidFile none\nUsePAM no\n"
            f"AuthorizedKeysFile {self._directory}/authorized_keys\nStrictModes no\nPasswordAuthentication no\n"
            "KbdInteractiveAuthentication no\nMaxStartups 200\nMaxSessions 100\nSubsystem sftp internal-sftp\n",
        )

    def __enter__(self):
        command = [self._sshd, "-D", "-E", f"{self._directory}/log", "-f", f"{self._directory}/sshd_config"]
        if IS_ROOT:
            command = ["unshare", "--mount", "sh", "-ec", f"{self._own_machine()}\nexec {shlex.join(command)}"]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        for _ in range(200):
            assert self._process.poll() is None, "sshd has exited"
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.05)
        raise TimeoutError("sshd does not listen")

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def connection_variables(self, host):
        return {
            "ansible_host": "127.0.0.1",
            "ansible_port": self.port,
            "ansible_user": getpass.getuser(),
            "ansible_ssh_private_key_file": f"{self._directory}/client_key",
            "ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={self._directory}/known_hosts",
            # Every host has the same address, and each should have its own connection.
            "ansible_control_path": f"{self._directory}/%%r-{abs(hash(host.name))}",
            "ansible_python_interpreter": "/no/python/here",
        }

    def _own_machine(self):
        def keep(name):
            return "".join(line for line in Path(name).read_text().splitlines(True) if not line.startswith("root:"))

        accounts = {"root": 0, **LOGINS}
        users = "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in accounts.items())
        replaced = {
            "/etc/passwd": self._write("passwd", users + keep("/etc/passwd")),
            "/etc/shadow": self._write("shadow", "".join(f"{name}:{_HASH}:19000::::::\n" for name in accounts), 0o600),
            "/etc/sudoers": self._write("sudoers", _SUDOERS, 0o440),
            os.path.realpath("/bin/sh"): require_program(self._shell, self._shell),
        }
        pythons = {
            path.resolve() for directory in ("/usr/bin", "/usr/local/bin") for path in Path(directory).glob("python*")
        }
        replaced |= {} if self._has_python else dict.fromkeys(pythons, "/dev/null")
        mounts = [
            shlex.join(["mount", "--bind", str(new), str(old)]) for old, new in replaced.items() if os.path.exists(old)
        ]
        return "\n".join(["mount -t tmpfs -o mode=755 tmpfs /run", "mkdir /run/sshd", *mounts])

    def _key(self, name):
        key = paramiko.ECDSAKey.generate()
        key.write_private_key_file(str(self._directory / name))
        return f"{key.get_name()} {key.get_base64()}"

    def _write(self, name, text, mode=0o644):
        path = self._directory / name
        path.write_text(text)
        path.chmod(mode)
        return path
