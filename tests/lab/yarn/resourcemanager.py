"""A host that runs a ResourceManager."""

from .daemon import DaemonHost
from .settings import RM_WEB_PORT


class ResourceManagerHost(DaemonHost):
    """Under high availability its name is also its id, and it starts on standby."""

    role = "resourcemanager"
    abbreviation = "rm"

    def __init__(self, directory, name, address, version, highly_available):
        super().__init__(directory, name, address, 0, version)
        self.url = f"http://{address}:{RM_WEB_PORT}"
        self.exclude_file = self.write(self.conf_dir / "yarn.exclude", "")
        self._ready_states = ("ACTIVE", "STANDBY") if highly_available else ("ACTIVE",)

    def get(self, path):
        """The reply to /ws/v1/cluster/PATH, or None."""
        return self.ask(f"/ws/v1/cluster/{path}")

    def ha_state(self):
        """ACTIVE, STANDBY or INITIALIZING; None while it does not answer."""
        reply = self.get("info")
        return reply and reply["clusterInfo"]["haState"]

    def is_ready(self):
        # The web server answers before the admin port is open.
        return self.ha_state() in self._ready_states and "listener on 8033: starting" in self.log()

    def rmadmin(self, *arguments, check=True):
        login = self.security.admins_environment() if self.security else []
        return self.run("env", *login, self.yarn_command, "rmadmin", *arguments, check=check)

    def to_active(self):
        self.rmadmin("-transitionToActive", self.name)
        return self

    def to_standby(self):
        self.rmadmin("-transitionToStandby", self.name)
        return self
