"""Seeded property tests of the parsers that read a host's output."""

import random
import subprocess

import pytest

from plugins.module_utils._gpu.smi_xml import parse_smi_xml
from plugins.module_utils._shell import ProbeError, command, read_sections, script
from tests.lab import local
from tests.lab.gpus import make_gpus, query_xml


@pytest.mark.parametrize("seed", range(20))
def test_any_fleet_of_gpus_is_read_back(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 16)
    model = "".join(chance.choices("A1 <>&'\"{}é", k=12)).strip() or "x"
    gpus = make_gpus(str(seed), count, minors=chance.sample(range(32), count), model=model)

    log = parse_smi_xml(
        chance.choice(["", "\n", "WARNING\n"]) + query_xml(gpus).replace("\n", chance.choice(["\n", "\r\n"]))
    )

    assert [(g.uuid, g.minor, g.pci_bus_id, g.model) for g in log.gpus] == [
        (g.uuid, g.minor, g.bus_id, model) for g in gpus
    ]


def test_any_bytes_and_any_words_pass_through_the_frame(directory):
    chance = random.Random(2)
    contents = [chance.randbytes(chance.randint(0, 300)) + chance.choice([b"", b"\n", b"\r\n"]) for _ in range(30)]
    words = ["".join(chance.choices("a '\"$`\\;(){}\n*é#", k=12)) for _ in range(30)]
    for number, content in enumerate(contents):
        (directory / str(number)).write_bytes(content)
    body = "".join(command("section", f"file {number}", "cat", directory / str(number)) for number in range(30))
    body += "".join(command("value", f"word {number}", word) for number, word in enumerate(words))

    sections = local.LocalShell("/")(body)

    assert [sections[f"file {number}"].body for number in range(30)] == contents
    assert [sections[f"word {number}"].text for number in range(30)] == words


def test_a_cut_or_absent_reply_is_an_error():
    output = subprocess.run(["sh"], input=script("/", "value a b\n").encode(), capture_output=True).stdout

    assert read_sections(b"Welcome!\n" + output)["a"].text == "b"
    with pytest.raises(ProbeError, match="ended early"):
        read_sections(output[:-60])
    with pytest.raises(ProbeError, match="did not start"):
        read_sections(b"This account is not available.\n")
