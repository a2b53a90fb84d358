"""The JSON of `dcgmi diag`, in the shapes that the sources of DCGM 3.1, 3.3 and 4.6 write."""

import json
import random

import pytest

from plugins.plugin_utils._operations.dcgm import dcgm_outcome
from tests.lab.dcgm import MISMATCH, PERSISTENCE, REMAP, report


@pytest.mark.parametrize("root", ["DCGM Diagnostic", "DCGM GPU Diagnostic"])
@pytest.mark.parametrize(
    ("parts", "outcome", "said"),
    [
        ({"memory": ["Pass"]}, "passed", "memory"),
        ({"software": ["Fail", [PERSISTENCE]], "memory": ["Pass"]}, "passed", "memory"),
        ({"memory": ["Fail", [MISMATCH]]}, "failed", "memory mismatch"),
        ({"memory": ["Fail", "one text, as in 3.1"]}, "failed", "one text"),
        ({"memory": ["Fail"]}, "failed", "it has failed"),
        ({"software": ["Fail", [REMAP]], "memory": ["Skip"]}, "failed", "Pending row remap"),
        ({}, "could-not-run", "no test that applies load"),
        ({"memory": ["Skip"]}, "could-not-run", "no test that applies load"),
        ({"software": ["Fail", [PERSISTENCE]], "memory": ["Skip"]}, "could-not-run", "Persistence"),
        ({"memory": ["Fail", [PERSISTENCE]]}, "could-not-run", "Persistence"),
        ({"memory": ["Pass"], "runtime_error": "nvvs has died"}, "could-not-run", "nvvs has died"),
    ],
)
def test_only_a_test_that_applies_load_can_pass(root, parts, outcome, said):
    found = dcgm_outcome(f"Error: unable to establish a connection\n{report(root, **parts)}\n")

    assert (found[0], said in found[1]) == (outcome, True)


def test_damaged_output_never_raises_and_a_cut_one_never_passes():
    chance, whole = random.Random(1), report(memory=["Pass"])
    assert {dcgm_outcome(whole[:length])[0] for length in range(len(whole))} == {"could-not-run"}

    words, failed = ["null", "[]", "{}", "7", '"x"', "[[]]", "[null]"], json.loads(report(memory=["Fail", [MISMATCH]]))

    def damaged(value):
        if chance.random() < 0.1:
            return json.loads(chance.choice(words))
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    assert {dcgm_outcome(json.dumps(damaged(failed)))[0] for _ in range(3000)} == {"could-not-run", "failed"}
