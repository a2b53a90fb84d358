"""The built-in load test, run as a host runs it, against the stand-in for NVIDIA's driver."""

import ast
import ctypes
import random
import re
import shutil
import subprocess
import sys
import time
from importlib.metadata import distribution
from typing import NamedTuple

import pytest

from plugins.plugin_utils._operations import load_test
from tests.lab.controller import scratch_directory
from tests.lab.cuda import CARD_WORDS, PTX, install_cuda
from tests.lab.cuda.translate import translate
from tests.lab.host import Host

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ptxas and the stand-in need Linux")

SCRIPT = PTX.with_suffix(".py")


class Allocation(NamedTuple):
    first_word: int
    words: int
    words_read: int


def run(host, fault=(), seconds="0", script=SCRIPT, **environment):
    """The exit status and the last line, for the host's second GPU."""
    uuid = host.gpus[1].uuid
    install_cuda(host, {uuid: fault})
    result = subprocess.run(
        [sys.executable, "-I", script, seconds],
        env=host.environment | {"CUDA_VISIBLE_DEVICES": uuid} | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.stderr == ""
    return result.returncode, result.stdout.splitlines()[-1]


def failed(reason):
    return 3, f"The GPU failed the load test: {reason}."


def could_not_run(reason):
    return 75, f"The load test could not run: {reason}."


def wrong_words(count, regions, pattern):
    words = sum(region.words for region in regions)
    return failed(f"{count} of {words} memory words read back wrong with the pattern of {pattern}")


def words_of(regions):
    return range(regions[0].first_word, regions[-1].first_word + regions[-1].words)


@pytest.fixture(scope="module")
def sound_run():
    with scratch_directory() as directory:
        report = directory / "report"
        outcome = run(Host(directory, "gpu-01"), LAB_CUDA_REPORT=str(report))
        return outcome, [Allocation(*map(int, line.split())) for line in report.read_text().splitlines()]


@pytest.fixture
def regions(sound_run):
    """The allocations that get the patterns."""
    _, (_tally, _answers, *rest) = sound_run
    return rest


@pytest.mark.parametrize("architecture", ["sm_50", "sm_70", "sm_80", "sm_90", "sm_120"])
def test_nvidias_assembler_accepts_the_kernels(architecture, tmp_path):
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    command = [ptxas, "--verbose", "--gpu-name", architecture, "--output-file", tmp_path / "cubin", PTX]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"Compiling entry function '(\w+)'", result.stderr)) == {"fill", "check", "calculate"}


def test_the_script_has_the_syntax_of_python_3_6_and_needs_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(SCRIPT.read_text(), feature_version=(3, 6))))

    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    assert modules <= sys.stdlib_module_names - {"__future__", "dataclasses"}


def test_a_sound_card_passes_with_nearly_all_of_its_memory_read(sound_run, regions):
    (status, sentence), _ = sound_run

    assert status == 0
    assert sentence.startswith(
        "The GPU passed the load test: 6 patterns in 15 of 16 MiB of memory"
        " and arithmetic on 2 multiprocessors, 1 round in "
    )
    assert [region.words_read for region in regions] == [region.words for region in regions]
    assert len(words_of(regions)) > 0.98 * CARD_WORDS


def test_rounds_repeat_until_the_time_has_passed(host):
    started = time.monotonic()

    status, _ = run(host, seconds="1.5")

    assert status == 0
    assert time.monotonic() - started >= 1.5


def test_a_card_passes_though_the_driver_gives_a_little_less_than_it_calls_free(host):
    status, sentence = run(host, [("withheld", CARD_WORDS // 10)])

    assert status == 0
    assert " in 14 of 16 MiB " in sentence


@pytest.mark.parametrize("seed", range(3))
def test_bad_words_are_counted_wherever_they_are(host, regions, seed):
    chance = random.Random(seed)
    edges = {word for region in regions for word in (region.first_word, region.first_word + region.words - 1)}
    words = edges | set(chance.sample(words_of(regions), chance.randrange(1, 200)))

    outcome = run(host, [("stuck_at_1", word, chance.randrange(64)) for word in words])

    assert outcome == wrong_words(len(words), regions, "zeros")


@pytest.mark.parametrize(("fault", "pattern"), [("stuck_at_1", "zeros"), ("stuck_at_0", "ones")])
def test_each_single_stuck_bit_is_found(host, regions, fault, pattern):
    words = random.Random(1).sample(words_of(regions), 64)

    assert run(host, [(fault, word, bit) for bit, word in enumerate(words)]) == wrong_words(64, regions, pattern)


@pytest.mark.parametrize("other_region", [0, 1, -1], ids=["next word", "next allocation", "last allocation"])
def test_two_addresses_that_share_a_cell_are_found(host, regions, other_region):
    other = regions[other_region].first_word if other_region else regions[0].first_word + 1

    assert run(host, [("alias", regions[0].first_word, other)]) == wrong_words(1, regions, "scrambled addresses")


def test_bad_memory_where_the_checker_is_proved_fails_the_gpu(host, sound_run):
    _, (_tally, answers, *_) = sound_run

    outcome = run(host, [("stuck_at_1", answers.first_word + 5, 0)])

    assert outcome == failed("memory that was copied to the host differs from what was written")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("arithmetic", "0 integer and 1 floating-point results of 256 each were calculated wrong"),
        ([("slip_f64", 1)], "0 integer and 1 floating-point results of 256 each were calculated wrong"),
        ([("slip_u64", 2**20)], "1 integer and 0 floating-point results of 256 each were calculated wrong"),
        ("ecc", "cuCtxSynchronize returned CUDA_ERROR_ECC_UNCORRECTABLE (214)"),
        ("failed-launch", "cuCtxSynchronize returned CUDA_ERROR_LAUNCH_FAILED (719)"),
    ],
)
def test_a_faulty_card_fails(host, fault, reason):
    assert run(host, fault) == failed(reason)


def test_a_fault_belongs_to_one_card(host, regions):
    assert run(host, "memory") == wrong_words(1, regions, "zeros")
    assert run(host, "memory", CUDA_VISIBLE_DEVICES=host.gpus[2].uuid)[0] == 0


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("busy", "only 7 of the GPU's 16 MiB are free"),
        ("withheld-memory", "only 7 of the GPU's 16 MiB are free"),
        ([("used_by_others", CARD_WORDS)], "cuMemAlloc_v2 returned CUDA_ERROR_OUT_OF_MEMORY (2)"),
        ("integrated", "this GPU shares the host's memory, which the test would use up"),
        ("no-jit", "cuModuleLoadData returned CUDA_ERROR_JIT_COMPILER_NOT_FOUND (221)"),
        ("watchdog", "cuCtxSynchronize returned CUDA_ERROR_LAUNCH_TIMEOUT (702)"),
        ([("launch_error", 12345)], "cuCtxSynchronize returned an unknown error (12345)"),
        ("blind", "the memory check did not find exactly the 4 words that were corrupted on purpose (it reported 0)"),
        ([("skipped_launch", 2)], "the memory check read 0 words instead of 512"),
    ],
)
def test_what_leaves_doubt_is_neither_a_pass_nor_a_failure(host, fault, reason):
    assert run(host, fault) == could_not_run(reason)


def test_only_the_named_gpu_is_tested(host):
    first, second = (gpu.uuid for gpu in host.gpus[:2])
    unknown = "GPU-00000000-0000-0000-0000-000000000000"

    assert run(host, CUDA_VISIBLE_DEVICES="0") == could_not_run("CUDA_VISIBLE_DEVICES must hold the UUID of the GPU")
    assert run(host, CUDA_VISIBLE_DEVICES=unknown) == could_not_run("cuInit returned CUDA_ERROR_NO_DEVICE (100)")
    assert run(host, CUDA_VISIBLE_DEVICES=f"{first},{second}") == could_not_run("CUDA shows 2 devices instead of one")
    status, sentence = run(host, "other-uuid")
    assert status == 75
    assert sentence.endswith(f" instead of {second}.")


@pytest.mark.parametrize("seconds", ["", "-1", "inf"])
def test_it_needs_a_number_of_seconds(host, seconds):
    assert run(host, seconds=seconds) == could_not_run("its one argument must be a number of seconds")


def test_it_cannot_run_without_the_library(host):
    # An empty file, so that a machine with a real driver does not fall back to that.
    library = host.write("broken/libcuda.so.1", "")

    status, sentence = run(host, LD_LIBRARY_PATH=str(library.parent))

    assert status == 75
    assert sentence.startswith("The load test could not run: NVIDIA's driver library did not load (")


def test_it_cannot_run_without_its_own_kernels_beside_it(host):
    script = shutil.copy(SCRIPT, host.root)

    status, sentence = run(host, script=script)
    assert status == 75
    assert "No such file or directory" in sentence

    host.write(PTX.name, PTX.read_text()[:-100])
    assert run(host, script=script) == could_not_run("cuModuleLoadData returned CUDA_ERROR_INVALID_PTX (218)")


def test_the_stand_in_refuses_an_instruction_that_it_does_not_know():
    with pytest.raises(ValueError, match=r"does not know the instruction or\.b64"):
        translate(PTX.read_text().replace("xor.b64", "or.b64"))


def test_the_stand_in_refuses_what_the_driver_refuses(host, monkeypatch):
    install_cuda(host)
    library = ctypes.CDLL(f"{host.environment['LD_LIBRARY_PATH']}/libcuda.so.1")
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", host.gpus[0].uuid)
    driver = load_test.Driver()

    with pytest.raises(load_test.CouldNotRun, match="NOT_INITIALIZED"):
        driver.call("cuCtxSynchronize")
    device = load_test.find_device(driver, host.gpus[0].uuid)
    with pytest.raises(load_test.CouldNotRun, match="INVALID_CONTEXT"):
        driver.call("cuCtxSynchronize")
    gpu = load_test.Gpu(driver, device)
    with pytest.raises(load_test.GpuFailed, match="ILLEGAL_ADDRESS"):
        gpu.fill([gpu.answers._replace(size=gpu.answers.size + 8)], load_test.ADDRESS_PATTERN)
