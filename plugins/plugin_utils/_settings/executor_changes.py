"""The changes to container-executor.cfg. The executor is setuid root, so no value comes unchecked from the XML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._hadoop import keys
from .._hadoop.device_list import Device
from .._hadoop.evidence import PathInfo
from .._hadoop.executor_cfg import NAME, ExecutorCfg, parse_executor_cfg
from .._hadoop.executor_cfg_edit import edit_executor_cfg
from .._hadoop.files import Absence, ConfigError, Place, unreadable
from .._observe.executor_files import ExecutorFile
from .._transaction.transaction import FileChange, Phase
from .host_files import executor_cfg

Values = Mapping[tuple[str, str], str]
_MINORS = ("gpu", "gpu.allowed-device-minor-numbers")


def gpu_values(cgroup_root: str, hierarchy: str) -> Values:
    return {
        ("gpu", "module.enabled"): "true",
        ("cgroups", "root"): cgroup_root,
        ("cgroups", "yarn-hierarchy"): hierarchy,
    }


def _differing(cfg: ExecutorCfg | None, values: Values) -> dict[tuple[str, str], str | None]:
    def present(key: tuple[str, str]) -> str:
        return ((cfg and cfg.get(*key)) or "").strip("/")

    return {key: value for key, value in values.items() if present(key) != value.strip("/")}


def advice(file: ExecutorFile | None, values: Values) -> dict[str, str | None]:
    cfg = file.cfg if file and isinstance(file.cfg, ExecutorCfg) else None
    return {f"{NAME} [{section}] {key}": value for (section, key), value in _differing(cfg, values).items()}


def plan(
    file: ExecutorFile | None, program: PathInfo, values: Values, devices: Sequence[Device]
) -> tuple[FileChange | None, str | None]:
    """Plan the change of container-executor.cfg, and give the executor's group. Without a program there is neither."""
    if file is None or not program.exists:
        return None, None
    if isinstance(file.content, Absence) and file.content is not Absence.MISSING:
        raise unreadable(file.path, file.content)
    before = file.content if isinstance(file.content, bytes) else None
    content = executor_cfg() if before is None else before
    cfg = parse_executor_cfg(file.path, content)
    # The program's own group is the only one that it accepts.
    group = program.group if program.group != "UNKNOWN" else cfg.get("", keys.EXECUTOR_GROUP) or ""
    wanted = _differing(cfg, {("", keys.EXECUTOR_GROUP): group, **values})
    if limit := cfg.get(*_MINORS):
        allowed = [minor.strip() for minor in limit.split(",")]
        if beyond := [str(device.minor) for device in devices if str(device.minor) not in allowed]:
            fix = "Remove that line, or reserve those GPUs with gpufleet_reserved_gpus."
            raise ConfigError(f"{_MINORS[1]} leaves out minor {', '.join(beyond)}", fix, cfg.place(*_MINORS))
    try:
        after = edit_executor_cfg(content, wanted)
    except ValueError as error:
        raise ConfigError(str(error), "Use a plainer name.", Place(file.path)) from None
    # Mode 0400 is usual for this file, and no sign that it must stay as it is.
    return (
        FileChange(file.path, before, after, Phase.EARLY, overwrites_read_only=True) if after != before else None
    ), group
