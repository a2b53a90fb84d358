"""Rules about a NodeManager's GPU settings that need no host."""

from __future__ import annotations

from collections.abc import Iterator

from ..._hadoop import discovery, executor, keys
from ..._hadoop.services import recovery_gaps
from ..._output.lines import WARNING
from .rule import FILES, Found, RuleSet
from .subjects import Setup

RULES: RuleSet[Setup] = RuleSet()

RECOVERY_FIX = (
    f"Set `{keys.NM_RECOVERY}` and `{keys.NM_SUPERVISED}` to true, give `{keys.NM_ADDRESS}` a fixed port, "
    "and restart once while the node is idle."
)


@RULES.add(
    "gpus-not-isolated",
    WARNING,
    FILES,
    consequence="GPUs are counted, but every container can use all of them, and none can be fenced.",
    fix=f"Set `{keys.EXECUTOR_CLASS}` to `{keys.LINUX_EXECUTOR}`. For scheduling alone: `gpufleet_isolation: false`.",
)
def _not_isolated(setup: Setup) -> Iterator[Found]:
    """The GPU plugin is on, with the default container executor."""
    if (
        setup.has_gpu_plugin
        and setup.wants_isolation
        and setup.config.trimmed(keys.EXECUTOR_CLASS) == keys.DEFAULT_EXECUTOR
    ):
        yield Found(
            "the GPU plugin is on, but the executor is DefaultContainerExecutor", setup.config.place(keys.PLUGINS)
        )


@RULES.add(
    "device-list-empty",
    WARNING,
    FILES,
    consequence="An empty value defines nothing, so the list is `auto` and every GPU is offered.",
    fix="Write `auto` if that is meant. For no GPUs, write a single comma and set `fail-fast` to false.",
)
def _empty_list(setup: Setup) -> Iterator[Found]:
    """`allowed-gpu-devices` is given with an empty value."""
    definitions = setup.config.definitions([keys.DEVICES]).get(keys.DEVICES, [])
    if setup.has_gpu_plugin and definitions and definitions[-1].value is None and discovery.is_automatic(setup.config):
        yield Found("allowed-gpu-devices is empty, which means auto", definitions[-1].place)


@RULES.add(
    "static-count-beside-plugin",
    WARNING,
    FILES,
    consequence="The plugin's count wins. But if it finds no GPU and fail-fast is off, the static count is offered.",
    fix=f"Remove `{keys.STATIC_PREFIX}{keys.GPU}`.",
    explained_by=("phantom-gpus",),
)
def _static_beside_plugin(setup: Setup) -> Iterator[Found]:
    """The node has both the GPU plugin and a static count of GPUs."""
    if setup.has_gpu_plugin and setup.startup.static_gpus and setup.files.extended:
        place = setup.files.extended.place(keys.STATIC_PREFIX + keys.GPU)
        yield Found(f"a static count of {setup.startup.static_gpus} GPUs stands beside the GPU plugin", place)


@RULES.add(
    "recovery-incomplete",
    WARNING,
    FILES,
    consequence="Every restart ends the node's containers, so no GPU can be fenced or returned while jobs run.",
    fix=RECOVERY_FIX,
    explained_by=("recovery-needs-port",),
)
def _recovery(setup: Setup) -> Iterator[Found]:
    """A node that isolates GPUs lacks supervised NodeManager recovery with a fixed port."""
    if setup.has_gpu_plugin and executor.is_linux(setup.config) and (gaps := recovery_gaps(setup.config)):
        yield Found(f"a restart would kill the containers: {' and '.join(gaps)}", setup.config.place(keys.NM_RECOVERY))
