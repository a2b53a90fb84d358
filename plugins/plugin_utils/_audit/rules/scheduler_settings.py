"""Rules about a ResourceManager's files that do not stop it from starting."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._hadoop import keys, queues, resource_types
from ..._hadoop.problem import quoted
from ..._hadoop.resourcemanager_recovery import recovery_gaps
from ..._hadoop.resourcemanager_start import scheduler_config
from ..._output.lines import INFO, WARNING
from .rule import FILES, Found, RuleSet
from .subjects import Setup

RULES: RuleSet[Setup] = RuleSet()

_SHORT_GPU = re.compile(r"[\[,]\s*(gpus?|yarn\.io[_.]gpus?|yarn\.io/gpus)\s*=", re.IGNORECASE)


@RULES.add(
    "queue-gpu-name-wrong",
    WARNING,
    FILES,
    consequence="The scheduler skips that amount, so the queue has no GPU quota.",
    fix=f"Write `{keys.GPU}=` in the brackets.",
)
def _short_name(setup: Setup) -> Iterator[Found]:
    """A queue's capacity in brackets says `gpu=`, and not `yarn.io/gpu=`."""
    config = scheduler_config(setup.files)
    for queue in queues.walk(config) if config else ():
        for name in (queues.setting(queue, "capacity"), queues.setting(queue, "maximum-capacity")):
            match = _SHORT_GPU.search(config.get(name) or "") if config else None
            if config and match and match[1] not in resource_types.declared_types(config):
                yield Found(f"{quoted(name)} names the resource {quoted(match[1])}", config.place(name))


@RULES.add(
    "exclude-file-unset",
    WARNING,
    FILES,
    consequence="No node can be drained: `rmadmin -refreshNodes` succeeds, and does nothing.",
    fix=f"Create an empty file on every ResourceManager, and set `{keys.EXCLUDE_PATH}` to it.",
)
def _exclude_unset(setup: Setup) -> Iterator[Found]:
    """The ResourceManager has no exclude file."""
    if not setup.config.get(keys.EXCLUDE_PATH):
        yield Found(f"{keys.EXCLUDE_PATH} is not set")


@RULES.add(
    "rm-restart-loses-work",
    INFO,
    FILES,
    consequence="A restart of the ResourceManager, or a failover, ends every running application.",
    fix=(
        f"Run `configure` with `gpufleet_rm_recovery: true`. It sets `{keys.RM_RECOVERY}` and "
        f"`{keys.RM_WORK_PRESERVING}`, and gives `{keys.RM_STORE}` a store that lasts."
    ),
)
def _restart_loses_work(setup: Setup) -> Iterator[Found]:
    """Work-preserving recovery is off, or its store would not outlast a restart or serve the other ResourceManager."""
    if gaps := recovery_gaps(setup.config):
        yield Found("; ".join(gaps), setup.config.place(keys.RM_RECOVERY))
