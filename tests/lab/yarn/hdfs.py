"""A real HDFS of one NameNode and one DataNode, for jobs whose files must reach another user's containers."""

import subprocess
from contextlib import contextmanager

from ..hadoop_files import site_xml
from ..host import TENANT_USER, YARN_USER
from .installation import LOG4J
from .java_server import java_server, java_words
from .processes import wait_for

_PORT, _DATA_PORT = 8020, 9866
_PACKAGE = "org.apache.hadoop.hdfs.server"


@contextmanager
def hdfs(directory, address, version):
    """Gives its URL. The daemons' user and the tenant have homes in it, and nobody else can make one."""
    home, url = directory / "hdfs", f"hdfs://{address}:{_PORT}"
    # The daemons need these directories, and their pages are in no jar.
    for name in ("hdfs", "datanode", "static"):
        (home / "webapps" / name).mkdir(parents=True)
    ports = {"namenode.http-": 9870, "datanode.": _DATA_PORT, "datanode.http.": 9864, "datanode.ipc.": 9867}
    settings = {f"dfs.{name}address": f"{address}:{port}" for name, port in ports.items()} | {
        "dfs.datanode.hostname": address,
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.replication.min": 1,
        "dfs.replication": 1,
    }
    (home / "core-site.xml").write_text(site_xml({"fs.defaultFS": url, "hadoop.tmp.dir": home}))
    (home / "hdfs-site.xml").write_text(site_xml(settings))
    (home / "log4j.properties").write_text(LOG4J)

    def run(*arguments):
        process = subprocess.run([*java_words(home, version), *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    run(f"{_PACKAGE}.namenode.NameNode", "-format", "-nonInteractive")
    with (
        java_server(home, version, f"{_PACKAGE}.namenode.NameNode", listens_on=(address, _PORT)),
        java_server(home, version, f"{_PACKAGE}.datanode.DataNode", listens_on=(address, _DATA_PORT)),
    ):
        for user in {YARN_USER, TENANT_USER}:
            run("org.apache.hadoop.fs.FsShell", "-mkdir", "-p", f"/user/{user}")
            run("org.apache.hadoop.fs.FsShell", "-chown", user, f"/user/{user}")
        wait_for(lambda: "Successfully sent block report" in (home / "DataNode.log").read_text(), "the DataNode")
        yield url
