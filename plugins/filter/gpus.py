# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils._gpu.facts import health_facts
from ..module_utils._gpu.health import judge, policy_from
from ..module_utils._gpu.model import FAILED
from ..module_utils._gpu.snapshot import read_snapshot
from ..module_utils._options import HEALTH, OptionError
from ..module_utils._shell import Section
from ..plugin_utils._ansible.variables import validated
from ..plugin_utils._hadoop.device_list import Device


def smi_facts(xml: str, **options: Any) -> Any:
    if not isinstance(xml, str):
        raise AnsibleFilterError(f"smi_facts takes the text that `nvidia-smi -q -x` printed, not {type(xml).__name__}")
    try:
        policy = policy_from(validated(HEALTH, options))
    except OptionError as error:
        raise AnsibleFilterError(f"smi_facts: {error}") from None
    output = str(xml).encode("utf-8", "replace")
    snapshot = read_snapshot({"nvidia-smi": Section(b"nvidia-smi", 0), "query": Section(output, 0)})
    if snapshot.smi.unreadable:
        raise AnsibleFilterError(f"smi_facts: this is not the XML of `nvidia-smi -q -x`: {snapshot.smi.unreadable}")
    return wrap_var(health_facts(judge(snapshot, policy)))


def device_list(gpus: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> str:
    try:
        usable = [gpu for gpu in (gpus["gpus"] if isinstance(gpus, Mapping) else gpus) if gpu.get("verdict") != FAILED]
        devices = sorted((int(gpu["index"]), int(gpu["minor"])) for gpu in usable)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise AnsibleFilterError("device_list takes GPUs that each have a known `index` and `minor`") from None
    if not devices:
        raise AnsibleFilterError("device_list: no GPU is left, and Hadoop reads an empty list as `auto`, that is all")
    return ",".join(str(Device(*pair)) for pair in devices)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"smi_facts": smi_facts, "device_list": device_list}
