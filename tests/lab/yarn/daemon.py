"""A host that runs one Hadoop daemon: starting it, stopping it, and changing its files."""

import re
import shlex
import subprocess
import xml.etree.ElementTree as ET
from contextlib import suppress

from ..hadoop_files import site_xml
from ..host import Host
from . import processes, rest, systemd

ET.register_namespace("xi", "http://www.w3.org/2001/XInclude")

# A healthy NodeManager with an explicit list of GPUs logs these every few seconds.
_HARMLESS = r"Get Node GPU Utilization error|detection script \(null\) for 0 times"
_ERROR = re.compile(rf"^\S+ \S+ (?:ERROR|FATAL) (?!.*(?:{_HARMLESS})).*(?:\n(?!\d+-\d+-).*)*", re.MULTILINE)


class DaemonExited(Exception):
    """The message holds the first error in the daemon's log."""


def first_error(log):
    """The first ERROR record, with its exceptions but without their stack frames."""
    match = _ERROR.search(log)
    lines = match[0].splitlines() if match else log.splitlines()[-10:]
    return "\n".join(line for line in lines if not line.startswith("\t"))


class DaemonHost(Host):
    """Subclasses give `role`, `abbreviation` and `is_ready`."""

    def __init__(self, directory, name, address, gpus, version):
        super().__init__(directory, name, gpus, version)
        self.address = address
        self.unit = f"hadoop-yarn-{self.role}.service"
        self.yarn_home = self.root / "usr/lib/hadoop-yarn"
        self.yarn_command = self.bin / "yarn"
        self.data_dir = self.root / "var/lib/hadoop-yarn"
        self.log_dir = self.root / "var/log/hadoop-yarn"
        self.log_file = self.log_dir / f"{self.role}.log"
        self.state_dir = self.root / "var/lib/gpufleet"
        self.systemd = None
        self.security = None
        self._log_start = 0
        self.variables |= {"gpufleet_yarn_command": str(self.yarn_command), "gpufleet_state_dir": str(self.state_dir)}
        for verb in ("start", "stop"):
            self.variables[self._command_variable(verb)] = shlex.join(map(str, self._command(verb)))

    def boot_systemd(self, kill_mode):
        """From now on the daemon is a unit, and the inventory names no commands for it."""
        self.systemd = systemd.boot(self, kill_mode)
        for verb in ("start", "stop"):
            del self.variables[self._command_variable(verb)]

    def run(self, *command, check=True):
        """Run a program as a login on this host would. Both streams are in `stdout`."""
        process = subprocess.run(
            [str(word) for word in command],
            env={"HOME": str(self.root), **self.environment},
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        if check and process.returncode:
            raise RuntimeError(f"{process.args} exited with {process.returncode} on {self.name}:\n{process.stdout}")
        return process

    def ask(self, path):
        return (self.security.get if self.security else rest.get)(f"{self.url}{path}")

    def set_properties(self, properties, file="yarn-site.xml"):
        """Set or add properties, and keep the rest of the file. A value of None removes one."""
        path = self.conf_dir / file
        parser = ET.XMLParser(target=ET.TreeBuilder(insert_comments=True))
        root = ET.fromstring(path.read_bytes() if path.exists() else site_xml({}), parser)
        for name, value in properties.items():
            definitions = [element for element in root.findall("property") if element.findtext("name") == name]
            position = list(root).index(definitions[0]) if definitions else len(root)
            for element in definitions:
                root.remove(element)
            root[position:position] = ET.fromstring(site_xml({name: value}))
        ET.indent(root)
        self.write(path, f'<?xml version="1.0"?>\n{ET.tostring(root, encoding="unicode")}\n')
        return self

    @property
    def pid(self):
        """The daemon's process, whoever started it; None while it is not running."""
        pid = 0
        if self.systemd:
            pid = int(self.run("systemctl", "show", "--property=MainPID", "--value", self.unit).stdout)
        else:
            with suppress(FileNotFoundError, ValueError):
                pid = int((self.root / f"run/hadoop-yarn/{self.role}.pid").read_text())
        return pid if processes.is_alive(pid) else None

    def log(self):
        """What the daemon has logged since its latest start."""
        text = self._whole_log()[self._log_start :].decode(errors="replace")
        return text.rpartition(f"Launching {self.role} as process ")[2]

    def start(self, wait=True):
        self._log_start = len(self._whole_log())
        if self.systemd:
            # systemd refuses a sixth start within ten seconds.
            self.run("systemctl", "reset-failed", self.unit, check=False)
        self.run(*self._command("start"))
        return self.wait_ready() if wait else self

    def wait_ready(self, timeout=120):
        """Raises DaemonExited if the daemon ends first."""

        def is_up():
            if self.pid is None:
                raise DaemonExited(f"the {self.role} of {self.name} exited: {first_error(self.log())}")
            return self.is_ready()

        try:
            processes.wait_for(is_up, f"the {self.role} of {self.name}", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {first_error(self.log())}") from None
        return self

    def stop(self):
        self.run(*self._command("stop"))
        return self

    def kill(self):
        if pid := self.pid:
            processes.kill([pid])
        return self

    def restart(self, wait=True):
        return self.stop().start(wait)

    def _whole_log(self):
        return self.log_file.read_bytes() if self.log_file.exists() else b""

    def _command(self, verb):
        return ["systemctl", verb, self.unit] if self.systemd else [self.yarn_command, "--daemon", verb, self.role]

    def _command_variable(self, verb):
        return f"gpufleet_{self.abbreviation}_{verb}_command"
