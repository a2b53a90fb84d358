"""Test one GPU's memory and arithmetic: `CUDA_VISIBLE_DEVICES=GPU-... python3 -I load_test.py SECONDS`.

This runs on a host, with load_test.ptx beside it. It needs only NVIDIA's driver and Python 3.6.
It exits with 0 if the GPU passed, 3 if it failed, and 75 if the test could not run. Its last line says why.
"""

import ctypes
import os
import struct
import sys
import time
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Dict, List, NamedTuple
from uuid import UUID

PASSED, FAILED, COULD_NOT_RUN = 0, 3, 75

MIB = 2**20
WORD_BYTES = 8
ALL_BITS = 2**64 - 1
THREADS_PER_BLOCK = 128
# Not higher, because the driver and this process's own context take some of an idle card.
LEAST_SHARE_TESTED = 0.8
# Odd, so no two addresses give the same word. One more than a multiple of 4, so the generator has its full period.
MULTIPLIER = 0x9E3779B97F4A7C15
# The low 12 bits of the generator take each value once in so many steps.
PERIOD = 4096
# Few enough that the sum stays exact, and that a slow card ends a launch before a display's watchdog does.
STEPS = 8 * PERIOD

# From cuda.h.
ARGUMENT_TYPES: Dict[str, List[type]] = {
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuInit": [c_uint],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetUuid": [c_void_p, c_int],
    "cuDeviceGetUuid_v2": [c_void_p, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuCtxCreate_v2": [POINTER(c_void_p), c_uint, c_int],
    "cuCtxSynchronize": [],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuMemGetInfo_v2": [POINTER(c_size_t), POINTER(c_size_t)],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}
MULTIPROCESSOR_COUNT, INTEGRATED, MAX_THREADS_PER_MULTIPROCESSOR = 16, 18, 39
SCHED_BLOCKING_SYNC = 4
OUT_OF_MEMORY = 2
# Uncorrectable ECC and NVLink errors, and the ways in which a kernel crashes. These kernels do not on a sound card.
HARDWARE_ERRORS = {214, 220, 700, 714, 715, 716, 717, 718, 719}


class GpuFailed(Exception):
    pass


class CouldNotRun(Exception):
    pass


class Region(NamedTuple):
    start: int
    size: int


class Pattern(NamedTuple):
    """The word at an address is (address * multiplier) ^ mask."""

    name: str
    multiplier: int
    mask: int


class Tally(NamedTuple):
    words_read: int
    wrong_words: int
    wrong_address_sum: int


ADDRESS_PATTERN = Pattern("scrambled addresses", MULTIPLIER, 0)
PATTERNS = [
    Pattern("zeros", 0, 0),
    Pattern("ones", 0, ALL_BITS),
    Pattern("even bits", 0, 0x5555555555555555),
    Pattern("odd bits", 0, 0xAAAAAAAAAAAAAAAA),
    ADDRESS_PATTERN,
    Pattern("inverted scrambled addresses", MULTIPLIER, ALL_BITS),
]


class Driver:
    """libcuda, with its errors as exceptions."""

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise CouldNotRun(f"NVIDIA's driver library did not load ({error})") from None

    def status_of(self, name: str, *arguments: object) -> int:
        function = getattr(self.library, name)
        function.argtypes = ARGUMENT_TYPES[name]
        return int(function(*arguments))

    def call(self, name: str, *arguments: object) -> None:
        self.require_success(name, self.status_of(name, *arguments))

    def require_success(self, name: str, status: int) -> None:
        if status:
            error_name = c_char_p()
            self.status_of("cuGetErrorName", status, byref(error_name))
            message = f"{name} returned {(error_name.value or b'an unknown error').decode()} ({status})"
            raise GpuFailed(message) if status in HARDWARE_ERRORS else CouldNotRun(message)


def find_device(driver: Driver, uuid: str) -> int:
    """Return the only visible device, which must be the one with this UUID."""
    count, device, raw_uuid = c_int(), c_int(), ctypes.create_string_buffer(16)
    driver.call("cuInit", 0)
    driver.call("cuDeviceGetCount", byref(count))
    if count.value != 1:
        raise CouldNotRun(f"CUDA shows {count.value} devices instead of one")
    driver.call("cuDeviceGet", byref(device), 0)
    # Only the newer call, from driver 470 on, tells a MIG instance from its whole GPU.
    get_uuid = "cuDeviceGetUuid_v2" if hasattr(driver.library, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
    driver.call(get_uuid, raw_uuid, device)
    shown = f"GPU-{UUID(bytes=raw_uuid.raw)}"
    if shown != uuid:
        raise CouldNotRun(f"CUDA shows {shown} instead of {uuid}")
    return device.value


class Gpu:
    """A context with the kernels loaded. The driver frees everything when the process ends."""

    def __init__(self, driver: Driver, device: int) -> None:
        self.driver = driver
        self.device = device
        if self.attribute(INTEGRATED):
            raise CouldNotRun("this GPU shares the host's memory, which the test would use up")
        self.multiprocessors = self.attribute(MULTIPROCESSOR_COUNT)
        # As many threads as the card holds at once, so that every multiprocessor gets work.
        self.blocks = self.multiprocessors * (self.attribute(MAX_THREADS_PER_MULTIPROCESSOR) // THREADS_PER_BLOCK)
        self.threads = self.blocks * THREADS_PER_BLOCK

        context, module = c_void_p(), c_void_p()
        driver.call("cuCtxCreate_v2", byref(context), SCHED_BLOCKING_SYNC, device)
        driver.call("cuModuleLoadData", byref(module), Path(__file__).with_name("load_test.ptx").read_bytes())
        self.kernels = {name: c_void_p() for name in ("fill", "check", "calculate")}
        for name, kernel in self.kernels.items():
            driver.call("cuModuleGetFunction", byref(kernel), module, name.encode())
        self.tally = self.allocate(len(Tally._fields) * WORD_BYTES)
        self.answers = self.allocate(self.threads * 2 * WORD_BYTES)

    def attribute(self, number: int) -> int:
        value = c_int()
        self.driver.call("cuDeviceGetAttribute", byref(value), number, self.device)
        return value.value

    def allocate(self, size: int) -> Region:
        start = c_uint64()
        self.driver.call("cuMemAlloc_v2", byref(start), size)
        return Region(start.value, size)

    def write(self, address: int, content: bytes) -> None:
        self.driver.call("cuMemcpyHtoD_v2", address, content, len(content))

    def read(self, region: Region) -> bytes:
        content = ctypes.create_string_buffer(region.size)
        self.driver.call("cuMemcpyDtoH_v2", content, region.start, region.size)
        return content.raw

    def run(self, kernel: str, *arguments: int) -> None:
        values = [c_uint64(argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        grid, block = (self.blocks, 1, 1), (THREADS_PER_BLOCK, 1, 1)
        self.driver.call("cuLaunchKernel", self.kernels[kernel], *grid, *block, 0, None, pointers, None)
        self.driver.call("cuCtxSynchronize")

    def fill(self, regions: List[Region], pattern: Pattern) -> None:
        for start, size in regions:
            self.run("fill", start, start + size, pattern.multiplier, pattern.mask)

    def check(self, regions: List[Region], pattern: Pattern) -> Tally:
        self.write(self.tally.start, bytes(self.tally.size))
        for start, size in regions:
            self.run("check", start, start + size, pattern.multiplier, pattern.mask, self.tally.start)
        tally = Tally(*struct.unpack("3Q", self.read(self.tally)))
        words = sum(region.size for region in regions) // WORD_BYTES
        if tally.words_read != words:
            raise CouldNotRun(f"the memory check read {tally.words_read} words instead of {words}")
        return tally


class Memory:
    """Nearly all of a card's memory."""

    def __init__(self, gpu: Gpu) -> None:
        free, total = c_size_t(), c_size_t()
        gpu.driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        self.card_size = total.value
        # Ask before allocating, so as not to starve whoever uses the card.
        self._require_enough(free.value)
        reserve_for_driver = min(self.card_size // 64, 256 * MIB)
        wanted = free.value - reserve_for_driver
        largest_region = min(self.card_size // 16, 1024 * MIB)
        self.regions: List[Region] = []
        self.size = 0
        while wanted - self.size >= WORD_BYTES:
            start, size = c_uint64(), min(largest_region, wanted - self.size) // WORD_BYTES * WORD_BYTES
            status = gpu.driver.status_of("cuMemAlloc_v2", byref(start), size)
            # The driver may give less than it calls free.
            if status == OUT_OF_MEMORY:
                break
            gpu.driver.require_success("cuMemAlloc_v2", status)
            self.regions.append(Region(start.value, size))
            self.size += size
        self._require_enough(self.size)

    def _require_enough(self, size: int) -> None:
        if size < self.card_size * LEAST_SHARE_TESTED:
            raise CouldNotRun(f"only {size // MIB} of the GPU's {self.card_size // MIB} MiB are free")


def prove_checker(gpu: Gpu) -> None:
    """Corrupt a few words from the host, and require that the check finds exactly those."""
    region = gpu.answers
    addresses = range(region.start, region.start + region.size, WORD_BYTES)
    words = [address * ADDRESS_PATTERN.multiplier & ALL_BITS for address in addresses]
    bit_to_flip = {0: 0, len(words) // 3: 31, len(words) // 2: 32, len(words) - 1: 63}
    gpu.fill([region], ADDRESS_PATTERN)
    for index, bit in bit_to_flip.items():
        words[index] ^= 1 << bit
        gpu.write(addresses[index], struct.pack("Q", words[index]))
    # The host looks first. Otherwise bad memory here would pass for a bad checker.
    if gpu.read(region) != struct.pack(f"{len(words)}Q", *words):
        raise GpuFailed("memory that was copied to the host differs from what was written")
    tally = gpu.check([region], ADDRESS_PATTERN)
    if tally != Tally(len(words), len(bit_to_flip), sum(addresses[index] for index in bit_to_flip)):
        raise CouldNotRun(
            f"the memory check did not find exactly the {len(bit_to_flip)} words that were corrupted on purpose"
            f" (it reported {tally.wrong_words})"
        )


def verify_memory(gpu: Gpu, memory: Memory) -> None:
    for pattern in PATTERNS:
        # Fill everything first: that empties the caches, and lets a write to a wrong address do its damage.
        gpu.fill(memory.regions, pattern)
        tally = gpu.check(memory.regions, pattern)
        if tally.wrong_words:
            raise GpuFailed(
                f"{tally.wrong_words} of {tally.words_read} memory words read back wrong with the pattern"
                f" of {pattern.name}"
            )


def expected_answers(threads: int) -> bytes:
    """Work out what the kernel `calculate` must write, without taking each thread's steps."""
    # All the steps together take a state x to factor * x + offset.
    factor, offset = 1, 0
    for _ in range(STEPS):
        factor, offset = factor * MULTIPLIER & ALL_BITS, (offset * MULTIPLIER + 1) & ALL_BITS
    total = STEPS // PERIOD * sum((number * number + number) * number for number in range(PERIOD))
    return b"".join(struct.pack("Qd", (factor * thread + offset) & ALL_BITS, total) for thread in range(threads))


def verify_arithmetic(gpu: Gpu, expected: bytes) -> None:
    # Wipe the last launch's answers, so that a thread that does nothing is not right.
    gpu.fill([gpu.answers], ADDRESS_PATTERN)
    gpu.run("calculate", gpu.answers.start, STEPS, MULTIPLIER)
    answers = gpu.read(gpu.answers)
    if answers != expected:
        pairs = list(zip(struct.iter_unpack("QQ", answers), struct.iter_unpack("QQ", expected)))
        integers, floats = (sum(got[column] != right[column] for got, right in pairs) for column in (0, 1))
        raise GpuFailed(
            f"{integers} integer and {floats} floating-point results of {gpu.threads} each were calculated wrong"
        )


def run_load_test(uuid: str, seconds: float) -> str:
    """Test in whole rounds until the time has passed, and say what was tested."""
    started = time.monotonic()
    driver = Driver()
    gpu = Gpu(driver, find_device(driver, uuid))
    prove_checker(gpu)
    memory = Memory(gpu)
    expected = expected_answers(gpu.threads)
    rounds = 0
    while rounds == 0 or time.monotonic() - started < seconds:
        round_started = time.monotonic()
        verify_memory(gpu, memory)
        # Arithmetic gets as much time as memory took.
        memory_seconds = time.monotonic() - round_started
        verify_arithmetic(gpu, expected)
        while time.monotonic() - round_started < 2 * memory_seconds:
            verify_arithmetic(gpu, expected)
        rounds += 1
    return (
        f"{len(PATTERNS)} patterns in {memory.size // MIB} of {memory.card_size // MIB} MiB of memory"
        f" and arithmetic on {gpu.multiprocessors} multiprocessors,"
        f" {rounds} round{'' if rounds == 1 else 's'} in {time.monotonic() - started:.0f} s"
    )


def parse_seconds(arguments: List[str]) -> float:
    if len(arguments) != 1 or not arguments[0].replace(".", "", 1).isdecimal():
        raise CouldNotRun("its one argument must be a number of seconds")
    return float(arguments[0])


def main() -> int:
    try:
        uuid = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        if not uuid.startswith("GPU-"):
            raise CouldNotRun("CUDA_VISIBLE_DEVICES must hold the UUID of the GPU")
        print(f"The GPU passed the load test: {run_load_test(uuid, parse_seconds(sys.argv[1:]))}.")
        return PASSED
    except GpuFailed as error:
        print(f"The GPU failed the load test: {error}.")
        return FAILED
    except Exception as error:
        # A surprise says nothing about the GPU.
        reason = error if isinstance(error, CouldNotRun) else f"{type(error).__name__}: {error}"
        print(f"The load test could not run: {reason}.")
        return COULD_NOT_RUN


if __name__ == "__main__":
    sys.exit(main())
