"""A real ZooKeeper, for automatic failover. Its jar comes with Hadoop's."""

from contextlib import contextmanager

from .java_server import java_server

_PORT = 2181


@contextmanager
def zookeeper(directory, address, version):
    """Gives its address and port."""
    home = directory / "zookeeper"
    home.mkdir()
    settings = {
        "dataDir": home / "data",
        "clientPortAddress": address,
        "clientPort": _PORT,
        "admin.enableServer": "false",
        "forceSync": "no",
    }
    (home / "zoo.cfg").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    main_class = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with java_server(home, version, main_class, home / "zoo.cfg", listens_on=(address, _PORT)):
        yield f"{address}:{_PORT}"
