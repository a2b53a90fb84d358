"""An SSH server on loopback for a set of hosts. The login name chooses the host."""

import logging
import os
import socket
import subprocess
import threading
from contextlib import nullcontext, suppress
from pathlib import Path

import paramiko

# A client that leaves without a goodbye is no news.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SshServer:
    """Accepts only the key that it made, and runs each command with that host's environment."""

    def __init__(self, directory, hosts, address="127.0.0.1"):
        self.address = address
        self.hosts = {host.name: host for host in hosts}
        self.client_key = paramiko.ECDSAKey.generate()
        self._host_key = paramiko.ECDSAKey.generate()
        self._listener = socket.create_server((address, 0), backlog=128)
        self._transports = []
        # Given the host and the connection, a context that ends before the client hears the command's exit status.
        self.around_command = lambda host, transport: nullcontext()
        self.port = self._listener.getsockname()[1]

        keys = Path(directory) / "ssh"
        keys.mkdir(mode=0o700)
        self._key_file, self.known_hosts = keys / "client_key", keys / "known_hosts"
        self.client_key.write_private_key_file(str(self._key_file))
        known = paramiko.HostKeys()
        known.add(f"[{address}]:{self.port}", self._host_key.get_name(), self._host_key)
        known.save(str(self.known_hosts))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()

    def drop_connections(self, host=None):
        for transport in self._transports:
            if host is None or transport.get_username() == host.name:
                transport.close()

    def connection_variables(self, host):
        return {
            "ansible_host": self.address,
            "ansible_port": self.port,
            "ansible_user": host.name,
            "ansible_ssh_private_key_file": str(self._key_file),
            "ansible_ssh_common_args": f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile={self.known_hosts}",
            # There is no SFTP subsystem.
            "ansible_ssh_transfer_method": "piped",
        }

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport = paramiko.Transport(connection)
                transport.add_server_key(self._host_key)
                transport.start_server(threading.Event(), _Login(self))
                self._transports = [*(other for other in self._transports if other.is_alive()), transport]


class _Login(paramiko.ServerInterface):
    def __init__(self, server):
        self._server = server
        self._host = None

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        if (
            username in self._server.hosts
            and key == self._server.client_key
            and not self._server.hosts[username].is_down
        ):
            self._host = self._server.hosts[username]
            return paramiko.AUTH_SUCCESSFUL
        return paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED if kind == "session" else paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_pty_request(self, *_):
        # Ansible insists on a terminal for commands without input; pipes serve as well here.
        return True

    def check_channel_exec_request(self, channel, command):
        context = self._server.around_command(self._host, channel.get_transport())
        threading.Thread(target=_serve, args=(context, self._host, channel, command), daemon=True).start()
        return True


def _serve(context, host, channel, command):
    with context:
        status = _execute(host, channel, command)
    with suppress(OSError, EOFError):
        channel.send_exit_status(status if status >= 0 else 128 - status)
        channel.close()


def _execute(host, channel, command):
    process = subprocess.Popen(
        ["/bin/sh", "-c", command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        cwd=host.root,
        env={"HOME": str(host.root), **host.environment},
        start_new_session=True,
    )
    threading.Thread(target=_feed, args=(channel, process.stdin), daemon=True).start()
    errors = threading.Thread(target=_relay, args=(process.stderr, channel.sendall_stderr), daemon=True)
    errors.start()
    with suppress(OSError, EOFError):
        channel.sendall(host.banner.encode())
    _relay(process.stdout, channel.sendall)
    # As with OpenSSH, a session lasts while any process holds its output open.
    errors.join()
    return process.wait()


def _feed(channel, pipe):
    with suppress(OSError), pipe:
        while data := channel.recv(65536):
            pipe.write(data)


def _relay(pipe, send):
    with suppress(OSError, EOFError), pipe:
        while data := os.read(pipe.fileno(), 65536):
            send(data)
