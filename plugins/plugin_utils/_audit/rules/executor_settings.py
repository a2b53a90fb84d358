"""Rules about container-executor.cfg, and its agreement with yarn-site.xml."""

from __future__ import annotations

from collections.abc import Iterator

from ..._hadoop import executor, keys
from ..._hadoop.executor_cfg import ExecutorCfg
from ..._hadoop.problem import quoted
from ..._output.lines import ERROR, WARNING
from .rule import FILES, Found, RuleSet
from .subjects import Setup

RULES: RuleSet[Setup] = RuleSet()

_BROKEN = ("executor-cfg-syntax",)


def _gpu_cfg(setup: Setup) -> ExecutorCfg | None:
    return setup.cfg if setup.isolates else None


def _listed(cfg: ExecutorCfg, section: str, key: str) -> list[str]:
    return [item.strip() for item in (cfg.get(section, key) or "").split(",") if item.strip()]


@RULES.add(
    "executor-cfg-syntax",
    ERROR,
    FILES,
    consequence="container-executor exits whenever it runs, so the NodeManager cannot start, nor launch anything.",
    fix="Use LF line ends, start comments in the first column, and put nothing beside a section's name.",
)
def _syntax(setup: Setup) -> Iterator[Found]:
    """container-executor.cfg has CRLF line ends, a padded section line, an indented comment or a line of spaces."""
    if setup.cfg and setup.cfg.faults and executor.is_linux(setup.config):
        (place, fault), *rest = setup.cfg.faults
        yield Found(
            f"container-executor.cfg has {fault}" + (f", and {len(rest)} more faulty lines" if rest else ""), place
        )


@RULES.add(
    "executor-gpu-module-off",
    ERROR,
    FILES,
    consequence="Every container launch fails, those without a GPU too.",
    fix="Add `module.enabled=true` under `[gpu]` in container-executor.cfg.",
    explained_by=_BROKEN,
)
def _module_off(setup: Setup) -> Iterator[Found]:
    """GPUs are to be isolated, and `[gpu] module.enabled` is not exactly `true`."""
    if (cfg := _gpu_cfg(setup)) and (value := cfg.get("gpu", "module.enabled")) != "true":
        state = "not set" if value is None else quoted(value)
        yield Found(f"[gpu] module.enabled is {state} in container-executor.cfg", cfg.place("gpu", "module.enabled"))


@RULES.add(
    "executor-cgroups-differ",
    ERROR,
    FILES,
    consequence="A launch fails whenever a GPU must be denied to the container, but not when it gets all of them.",
    fix="Give `[cgroups] root` and `yarn-hierarchy` the values of `cgroups.mount-path` and `cgroups.hierarchy`.",
    explained_by=(*_BROKEN, "executor-gpu-module-off", "cgroup-devices-missing"),
)
def _cgroups(setup: Setup) -> Iterator[Found]:
    """`[cgroups]` in container-executor.cfg is missing, or names another place than yarn-site.xml."""
    if not (cfg := _gpu_cfg(setup)):
        return
    root, name = cfg.get("cgroups", "root"), cfg.get("cgroups", "yarn-hierarchy")
    wanted_root, wanted_name = setup.cgroup_root, executor.hierarchy(setup.config)
    same_root = root and (wanted_root is None or setup.real_path(root) == setup.real_path(wanted_root))
    if not same_root or name is None or name.strip("/") != wanted_name:
        has = f"root={root or '(unset)'} and yarn-hierarchy={name or '(unset)'}"
        needs = f"root={wanted_root or root or '/sys/fs/cgroup'} and yarn-hierarchy={wanted_name}"
        yield Found(
            f"[cgroups] in container-executor.cfg has {quoted(has)}, but the NodeManager uses {quoted(needs)}",
            cfg.place("cgroups", "yarn-hierarchy" if same_root else "root"),
        )


@RULES.add(
    "executor-group-differs",
    ERROR,
    FILES,
    consequence="container-executor refuses to run unless its own group is the one in the cfg file.",
    fix="Use one group in container-executor.cfg, in yarn-site.xml and on the program.",
    explained_by=_BROKEN,
)
def _group(setup: Setup) -> Iterator[Found]:
    """The executor's group is unset in container-executor.cfg, or differs from that in yarn-site.xml."""
    if setup.cfg is None or not executor.is_linux(setup.config):
        return
    in_cfg, in_site = setup.cfg.get("", keys.EXECUTOR_GROUP), setup.config.trimmed(keys.EXECUTOR_GROUP)
    place = setup.cfg.place("", keys.EXECUTOR_GROUP)
    if in_cfg is None:
        yield Found(f"container-executor.cfg does not set {keys.EXECUTOR_GROUP} before its first section", place)
    elif in_site and in_site != in_cfg:
        yield Found(f"the executor's group is {quoted(in_cfg)} here, but {quoted(in_site)} in yarn-site.xml", place)


@RULES.add(
    "executor-minors-incomplete",
    ERROR,
    FILES,
    consequence="Every launch that must deny such a GPU fails.",
    fix="Remove `gpu.allowed-device-minor-numbers`, or list every minor number of the device list in it.",
    explained_by=_BROKEN,
)
def _minors(setup: Setup) -> Iterator[Found]:
    """container-executor.cfg limits the minor numbers, and the NodeManager offers one beyond them."""
    key = "gpu.allowed-device-minor-numbers"
    if (cfg := _gpu_cfg(setup)) and (allowed := _listed(cfg, "gpu", key)):
        missing = [str(device.minor) for device in setup.startup.devices or () if str(device.minor) not in allowed]
        if missing:
            yield Found(f"{key} leaves out minor {', '.join(missing[:16])}", cfg.place("gpu", key))


@RULES.add(
    "docker-gpu-incomplete",
    WARNING,
    FILES,
    consequence="container-executor refuses Docker containers that ask for GPUs.",
    fix="Add what is named under `[docker]` in container-executor.cfg.",
    explained_by=(*_BROKEN, "docker-plugin-unknown"),
)
def _docker(setup: Setup) -> Iterator[Found]:
    """Docker is an allowed runtime, and `[docker]` does not allow what the GPU's docker-plugin needs."""
    if not (cfg := _gpu_cfg(setup)) or "docker" not in setup.config.trimmed(keys.RUNTIMES).lower():
        return
    plugin = setup.config.get(keys.DOCKER_PLUGIN)
    if plugin == "nvidia-docker-v2":
        needs = {"docker.allowed.runtimes": ["nvidia"]}
    else:
        devices = ["/dev/nvidiactl", "/dev/nvidia-uvm", *(f"/dev/nvidia{d.minor}" for d in setup.startup.devices or ())]
        needs = {"docker.allowed.volume-drivers": ["nvidia-docker"], "docker.allowed.devices": devices}
    for key, wanted in needs.items():
        allowed = _listed(cfg, "docker", key)
        # A node's regular expressions are not run here, so one is taken to match.
        if (missing := [item for item in wanted if item not in allowed]) and not any(
            a.startswith("regex:") for a in allowed
        ):
            yield Found(f"with {plugin}, {key} must allow {', '.join(missing[:20])}", cfg.place("docker", key))
