"""The signals that belong to the host, and to no single GPU."""

from __future__ import annotations

from .._shell import excerpt
from .model import DEGRADED, FAILED, NODE, OK, UNKNOWN
from .refusals import Cause
from .signal_table import REBOOT, Context, Fix, SignalTable
from .snapshot import GpuSnapshot

HOST_SIGNALS: SignalTable[GpuSnapshot] = SignalTable()
# These end by themselves if someone is at work on the driver, and otherwise only by a reboot.
MAY_NEED_REBOOT = frozenset({"driver-mismatch", "driver-not-loaded", "nvidia-smi-stuck"})
signal = HOST_SIGNALS.add

_ALWAYS_FATAL_SXIDS = frozenset({10003, 12020, 22003, 22011, *range(23001, 23018)})
_GSP_XIDS = (119, 120, 175)
# nvidia-smi's exit codes for a power cable and for the interrupt.
_HARDWARE_STATUSES = (8, 10)
_MISSING_FIX = "Reboot the host; if a card stays away, reseat or replace it."
_HUNG_FIX = (
    "Look at the process (`ps -C nvidia-smi -o pid,stat,wchan,cmd`) and at the kernel log. In D state only a reboot "
    "ends it; otherwise kill it. On a host that is merely slow, enable nvidia-persistenced or raise "
    "gpufleet_probe_timeout."
)


def _has_no_gpu(host: GpuSnapshot, context: Context) -> bool:
    """Say whether the host was never meant to have a GPU.

    On a CPU node that shares the GPU nodes' image, nvidia-smi fails as it does on a dead driver.
    """
    return not host.gpus and not context.policy.expected_gpus and host.pci is not None and host.pci.device_count > 0


def _is_hung(host: GpuSnapshot) -> bool:
    return bool(host.smi.timed_out or host.smi.stuck_pids)


def _says(host: GpuSnapshot, context: Context, *phrases: str) -> str | None:
    said = any(phrase in host.smi.output for phrase in phrases) and not _has_no_gpu(host, context)
    return f"nvidia-smi exits with {host.smi.status}: {host.smi.output}" if said else None


def _has_no_driver(host: GpuSnapshot, context: Context) -> bool:
    return bool(_says(host, context, "couldn't communicate with the NVIDIA driver", "Driver Not Loaded"))


def _consoles(host: GpuSnapshot) -> set[str | None]:
    return {address for address, card in host.pci.cards.items() if card.is_vga} if host.pci else set()


@signal("driver-blocked", NODE, "The fix for the reason that is quoted. A reboot alone does not help.")
def _blocked(host: GpuSnapshot, context: Context) -> tuple[str, Fix] | None:
    """The driver is not loaded, and sysfs or the kernel log tells why: nouveau, a rejected module, or old cards."""
    present, consoles = [gpu.pci_bus_id for gpu in host.gpus], _consoles(host)
    is_short = len(present) < (context.policy.expected_gpus or 0)
    set_aside = [address for address, each in host.refusals.items() if each.cause is Cause.SET_ASIDE and is_short]
    # A console card's reason says nothing about the GPUs beside it.
    meant = [each for each in present if each not in consoles] or set_aside or present
    refusals = [host.refusals[address] for address in meant if address in host.refusals]
    if not (refusals and _has_no_driver(host, context)):
        return None
    cards = ", ".join(str(each.pci_bus_id) for each in refusals if each.fix == refusals[0].fix)
    message = f"the NVIDIA driver is not loaded: {refusals[0].reason} ({excerpt(cards, 120)})"
    return message, Fix(refusals[0].fix)


@signal("driver-not-loaded", NODE, "Load the driver (`modprobe nvidia`). Under Secure Boot its module must be signed.")
def _not_loaded(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi cannot communicate with the driver, and nothing tells why."""
    unexplained = _has_no_driver(host, context) and not _blocked(host, context)
    return f"the NVIDIA driver is not loaded (nvidia-smi exits with {host.smi.status})" if unexplained else None


@signal("driver-mismatch", NODE, "Reboot, or reload the kernel module, to finish the driver's upgrade.")
def _mismatch(host: GpuSnapshot, context: Context) -> str | None:
    """The kernel module and the library have different versions."""
    return _says(host, context, "version mismatch")


@signal("driver-library-missing", NODE, "Reinstall the driver's user-space package, and run `ldconfig`.")
def _no_library(host: GpuSnapshot, context: Context) -> str | None:
    """libnvidia-ml.so is missing."""
    said = _says(host, context, "couldn't find libnvidia-ml")
    return said and f"the driver's library libnvidia-ml.so is missing (nvidia-smi exits with {host.smi.status})"


def _cuda_lacks(host: GpuSnapshot, need: str) -> bool:
    return need in host.cuda_lacks and any(gpu.values for gpu in host.gpus)


@signal("cuda-library-missing", DEGRADED, "Install the driver's package with libcuda.so.1, and run `ldconfig`.")
def _no_cuda_library(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi gives the CUDA version as `N/A`. Only a job that knows another place for libcuda can run."""
    return "nvidia-smi finds no libcuda, so CUDA cannot start" if _cuda_lacks(host, "library") else None


@signal("uvm-missing", DEGRADED, "Run `nvidia-modprobe -u -c 0` as root at each boot, or install it setuid.")
def _no_uvm(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia_uvm or its device file is missing, and no setuid nvidia-modprobe would add it. Docker's runtime does."""
    return "nvidia_uvm is not set up, so CUDA starts only for root" if _cuda_lacks(host, "uvm") else None


@signal("device-files-restricted", OK, "Put the jobs' users in the group of /dev/nvidiactl, if they are not.")
def _restricted_devices(host: GpuSnapshot, context: Context) -> str | None:
    """Not every user may open the driver's device files."""
    return "only its owner and group may open /dev/nvidiactl" if _cuda_lacks(host, "access") else None


@signal("attestation-pending", NODE, "Attest the GPUs, and then run `nvidia-smi conf-compute -srs 1`.")
def _unattested(host: GpuSnapshot, context: Context) -> str | None:
    """In a TDX or SEV guest, confidential computing is on and the GPUs are not set ready."""
    message = "confidential computing is on and the GPUs are not set ready, so CUDA cannot start"
    return message if _cuda_lacks(host, "attestation") else None


@signal("card-ignored", OK, "Nothing, unless jobs are meant to use this card.")
def _foreign(host: GpuSnapshot, context: Context) -> str | None:
    """A sound card that is not for jobs: an old or console card beside working GPUs, or any if none is expected."""
    reasons = {address: refusal.reason for address, refusal in host.refusals.items()}
    told = [
        f"the card at {address} is not counted: {reasons.get(address, 'no driver has taken it')}"
        for address in host.foreign[:4]
    ]
    return "; ".join(told)


@signal("power-or-interrupt-fault", NODE, "Check the cards' power cables and the kernel log, and reboot.")
def _hardware_status(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi exits with 8 or 10, and names no GPU."""
    unexplained = host.smi.status in _HARDWARE_STATUSES and not any(gpu.handle_error for gpu in host.gpus)
    return f"nvidia-smi exits with {host.smi.status}: {host.smi.output}" if unexplained else None


@signal("gsp-hang", NODE, REBOOT)
def _gsp_hang(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi hangs after an Xid 119, 120 or 175."""
    codes = [xid.code for xid in host.kernel_log.xids if xid.code in _GSP_XIDS] if host.kernel_log else []
    return f"nvidia-smi hangs after Xid {codes[0]}" if codes and _is_hung(host) else None


@signal("nvidia-smi-timeout", UNKNOWN, _HUNG_FIX)
def _timeout(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi had not answered at the deadline, and was left running."""
    return host.smi.timed_out and f"{host.smi.timed_out} hung: it timed out, and was left running"


@signal("nvidia-smi-stuck", UNKNOWN, _HUNG_FIX)
def _stuck(host: GpuSnapshot, context: Context) -> str | None:
    """An earlier nvidia-smi is still stuck, so no other was started."""
    pids = excerpt(", ".join(host.smi.stuck_pids))
    return pids and f"an earlier nvidia-smi is still stuck (pid {pids}), so no other was started"


@signal("nvidia-smi-missing", UNKNOWN, "Install the NVIDIA driver, or set gpufleet_nvidia_smi to the program's path.")
def _no_program(host: GpuSnapshot, context: Context) -> str | None:
    """The host has GPUs, or its PCI bus cannot be read, and nvidia-smi was not found."""
    return "nvidia-smi was not found" if host.smi.program is None and (host.gpus or host.pci is None) else None


@signal("nvidia-smi-unreadable", UNKNOWN, "Run `nvidia-smi -q -x` on the host, as the user that Ansible becomes.")
def _unreadable(host: GpuSnapshot, context: Context) -> str | None:
    """nvidia-smi failed in some other way, or printed something that is not its XML."""
    smi = host.smi
    driver_checks = (_has_no_driver, _mismatch, _no_library, _hardware_status)
    explained = (
        any(check(host, context) for check in driver_checks)
        or any(gpu.handle_error for gpu in host.gpus)
        or smi.output.startswith("No devices were found")
        or (smi.status not in (0, None) and _has_no_gpu(host, context))
    )
    if smi.unreadable is None or explained:
        return None
    status = f"it exits with {smi.status} and " if smi.status else ""
    return f"nvidia-smi's output is unreadable: {status}{smi.unreadable}" + (f": {smi.output}" if smi.output else "")


@signal("nvidia-smi-not-roots", OK, "Give the program and every directory above it to root alone.")
def _demoted(host: GpuSnapshot, context: Context) -> str | None:
    """A user other than root can replace nvidia-smi, so it ran as that user, or as nobody."""
    user = excerpt(host.smi.demoted_to)
    return user and f"others than root can replace {excerpt(host.smi.program or '')}, so it ran as user {user}"


@signal("gpus-missing", FAILED, _MISSING_FIX)
def _too_few(host: GpuSnapshot, context: Context) -> str | tuple[str, Fix] | None:
    """Fewer GPUs than `gpufleet_expected_gpus` are present, in any state."""
    expected = context.policy.expected_gpus or 0
    counted = host.enumerated or (host.pci is not None and host.pci.device_count > 0)
    if not counted or len(host.gpus) >= expected:
        return None
    message, uncounted = (
        f"GPUs are missing: {expected} are expected, {len(host.gpus)} found",
        host.set_aside - _consoles(host),
    )
    refusal = next((each for address, each in host.refusals.items() if address in uncounted), None)
    if refusal is None:
        return message
    fix = f"If jobs are meant to use that card: {refusal.fix} If not: {_MISSING_FIX}"
    return f"{message}; {refusal.pci_bus_id} is not counted: {refusal.reason}", Fix(fix)


@signal("gpus-unexpected", OK, "Correct gpufleet_expected_gpus.")
def _too_many(host: GpuSnapshot, context: Context) -> str | None:
    """More GPUs than `gpufleet_expected_gpus` are present."""
    expected = context.policy.expected_gpus
    too_many = expected is not None and len(host.gpus) > expected
    return f"{len(host.gpus)} GPUs are present, but {expected} expected" if too_many else None


@signal("nvswitch-fatal", NODE, REBOOT)
def _fatal_sxid(host: GpuSnapshot, context: Context) -> str | None:
    """SXid 10003, 12020, 22003, 22011 or 23001 to 23017."""
    sxids = [sxid for sxid in host.kernel_log.sxids if sxid.code in _ALWAYS_FATAL_SXIDS] if host.kernel_log else []
    return f"NVSwitch {sxids[0].pci_bus_id} logged SXid {sxids[0].code}" if sxids else None


@signal("nvswitch-error", DEGRADED, "See the fabric manager's log; reset the GPUs on that link, or reboot.")
def _other_sxid(host: GpuSnapshot, context: Context) -> str | None:
    """Another SXid that is marked Fatal."""
    for sxid in host.kernel_log.sxids if host.kernel_log else ():
        if sxid.text.startswith("Fatal") and sxid.code not in _ALWAYS_FATAL_SXIDS:
            return f"NVSwitch {sxid.pci_bus_id} logged SXid {sxid.code}: {excerpt(sxid.text)}"
    return None


@signal(
    "fabric-manager-down", DEGRADED, "Run `systemctl start nvidia-fabricmanager`. Its version must equal the driver's."
)
def _no_fabric_manager(host: GpuSnapshot, context: Context) -> str | None:
    """The host has NVSwitches and no fabric manager runs. GPUs before Hopper do not tell of this themselves."""
    down = host.pci and host.pci.nvswitches and host.fabric_manager_runs is False
    return "the host has NVSwitches, but nv-fabricmanager is not running" if down else None


@signal(
    "reading-timeout",
    UNKNOWN,
    "Look for processes in D state, and read `dmesg`. If the PCI bus hangs, reboot the host. "
    "If the journal is slow to read, save what you need of it, and shrink it: `journalctl --vacuum-size=500M`.",
)
def _reading_timeout(host: GpuSnapshot, context: Context) -> str | None:
    """The kernel log, the PCI bus or the process table had not been read at the deadline."""
    return f"reading {' and '.join(host.timed_out)} timed out, so a fault may go unseen" if host.timed_out else None


@signal("kernel-log-unreadable", OK, "Run with become, or let the user read the kernel log.")
def _no_kernel_log(host: GpuSnapshot, context: Context) -> str | None:
    """The kernel log cannot be read, so Xids go unseen."""
    is_closed = host.gpus and host.kernel_log is None and not host.timed_out
    return "the kernel log cannot be read, so Xids go unseen" if is_closed else None


@signal("kernel-log-partial", OK, "Let the journal keep the kernel's messages, or audit more often.")
def _partial_kernel_log(host: GpuSnapshot, context: Context) -> str | None:
    """Neither the kernel's buffer nor the journal reaches back to the boot, so an older Xid goes unseen."""
    partial = host.gpus and host.kernel_log and not host.kernel_log.is_whole
    return "the kernel log does not reach back to the boot, so an older Xid goes unseen" if partial else None
