"""A stand-in for libcuda.so.1 that executes the load test's PTX on the CPU, on small cards that can be faulty."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ..controller import CHECKOUT
from ..requirements import require_program
from .translate import translate

PTX = CHECKOUT / "plugins/plugin_utils/_operations/load_test.ptx"
CARD_MIB = 16
# Words have 64 bits.
CARD_WORDS = CARD_MIB * 2**20 // 8

# Each fault is a list of settings for libcuda.c. Words are numbered through the card, and allocated in order.
#   ("stuck_at_0" or "stuck_at_1", word, bit)
#   ("alias", word, other): both words use the other's cell
#   ("slip_u64", "slip_f32" or "slip_f64", amount): one thread's multiply-add is off by so much
#   ("skipped_launch", n): the nth launch, from 1, does nothing
FAULTS = {
    "memory": [("stuck_at_1", CARD_WORDS // 2, 17)],
    "arithmetic": [("slip_f32", 1)],
    "ecc": [("launch_error", 214), ("good_launches", 10)],
    "failed-launch": [("launch_error", 719), ("good_launches", 10)],
    "watchdog": [("launch_error", 702), ("good_launches", 10)],
    "busy": [("used_by_others", CARD_WORDS // 2)],
    # The driver calls this memory free, and refuses to allocate it.
    "withheld-memory": [("withheld", CARD_WORDS // 2)],
    "integrated": [("integrated", 1)],
    # The device answers with another UUID, as a MIG instance does.
    "other-uuid": [("other_uuid", 1)],
    "no-jit": [("no_jit", 1)],
    # Kernels find all words equal.
    "blind": [("blind", 1)],
}


def install_cuda(host, faults=None):
    """Give the host the library, with a card for each GPU that is not lost. Call it again to change the faults.

    `faults` maps a UUID to a name in FAULTS, or to a list of settings.
    """
    lines = []
    for gpu in host.gpus:
        if not gpu.lost:
            fault = (faults or {}).get(gpu.uuid, [])
            settings = [("words", CARD_WORDS), *(FAULTS[fault] if isinstance(fault, str) else fault)]
            lines += [f"{gpu.uuid} {name} {first} {rest[0] if rest else 0}\n" for name, first, *rest in settings]
    library = host.write("usr/lib/cuda/libcuda.so.1", _build_library(), 0o755)
    host.write(library.with_name("cards"), "".join(lines))
    host.environment["LD_LIBRARY_PATH"] = str(library.parent)


@cache
def _build_library():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "kernels.h").write_text(translate(PTX.read_text()))
        library = Path(directory, "libcuda.so.1")
        source = Path(__file__).with_name("libcuda.c")
        options = ["-O2", "-Wall", "-shared", "-fPIC", "-I", directory]
        subprocess.run([require_program("cc", "gcc"), *options, "-o", library, source, "-lm"], check=True)
        return library.read_bytes()
