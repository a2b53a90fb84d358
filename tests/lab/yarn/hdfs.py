"""A real HDFS of one NameNode, with one DataNode of its own or with one on each worker."""

import json
import subprocess
from contextlib import ExitStack, contextmanager

from ..hadoop_files import site_xml
from ..host import TENANT_USER, YARN_USER
from . import rest
from .installation import LOG4J
from .java_server import java_server, java_words
from .processes import is_alive, kill, wait_for

_PORT, _WEB_PORT, _DATA_PORT = 8020, 9870, 9866
_PACKAGE = "org.apache.hadoop.hdfs.server"


class Hdfs:
    def __init__(self, directory, address, version, stack, replication):
        self.url, self._address = f"hdfs://{address}:{_PORT}", address
        self._directory, self._version, self._stack = directory, version, stack
        self._replication, self._pids = replication, {}
        self._home = self._lay_out("hdfs", address, _DATA_PORT)

    def _lay_out(self, name, address, data_port):
        home = self._directory / name
        # The daemons need these directories, and their pages are in no jar.
        for page in ("hdfs", "datanode", "static"):
            (home / "webapps" / page).mkdir(parents=True, exist_ok=True)
        ports = {"datanode.": data_port, "datanode.http.": 9864, "datanode.ipc.": 9867}
        settings = {f"dfs.{name}address": f"{address}:{port}" for name, port in ports.items()} | {
            "dfs.namenode.http-address": f"{self._address}:{_WEB_PORT}",
            "dfs.datanode.hostname": address,
            "dfs.client.use.datanode.hostname": "true",
            "dfs.datanode.use.datanode.hostname": "true",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.replication.min": 1,
            "dfs.replication": self._replication,
        }
        (home / "core-site.xml").write_text(site_xml({"fs.defaultFS": self.url, "hadoop.tmp.dir": home}))
        (home / "hdfs-site.xml").write_text(site_xml(settings))
        (home / "log4j.properties").write_text(LOG4J)
        return home

    def run(self, *arguments):
        process = subprocess.run([*java_words(self._home, self._version), *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def shell(self, *arguments):
        return self.run("org.apache.hadoop.fs.FsShell", *arguments)

    def start_namenode(self):
        self.run(f"{_PACKAGE}.namenode.NameNode", "-format", "-nonInteractive")
        server = java_server(
            self._home, self._version, f"{_PACKAGE}.namenode.NameNode", listens_on=(self._address, _PORT)
        )
        self._stack.enter_context(server)

    def start(self, host=None):
        """Start the DataNode of a worker, or the one that belongs to no host."""
        # The NameNode sees every DataNode come from one address, and tells them apart by their ports.
        address = host.address if host else self._address
        port = _DATA_PORT + 100 + int(address.rpartition(".")[2]) if host else _DATA_PORT
        home = self._lay_out(f"datanode-{host.name}", address, port) if host else self._home
        server = java_server(home, self._version, f"{_PACKAGE}.datanode.DataNode", listens_on=(address, port))
        pid = self._stack.enter_context(server)
        if host:
            self._pids[host.name] = pid
            (host.root / f"proc/{pid}").symlink_to(f"/proc/{pid}")
        wait_for(lambda: "Successfully sent block report" in (home / "DataNode.log").read_text(), "the DataNode")

    def stop(self, host):
        kill([self._pids[host.name]])

    def runs_on(self, host):
        return host.name in self._pids and is_alive(self._pids[host.name])

    def seconds_since_heard(self, host):
        reply = rest.get(f"http://{self._address}:{_WEB_PORT}/jmx?qry=Hadoop:service=NameNode,name=NameNodeInfo")
        live = json.loads(reply["beans"][0]["LiveNodes"])
        return next(each["lastContact"] for name, each in live.items() if name.startswith(f"{host.address}:"))


@contextmanager
def hdfs(directory, address, version, *, on_workers):
    """With a DataNode of its own, the daemons' user and the tenant have homes in it, and nobody else can make one."""
    with ExitStack() as stack:
        system = Hdfs(directory, address, version, stack, 2 if on_workers else 1)
        system.start_namenode()
        if not on_workers:
            for user in {YARN_USER, TENANT_USER}:
                system.shell("-mkdir", "-p", f"/user/{user}")
                system.shell("-chown", user, f"/user/{user}")
            system.start()
        yield system
