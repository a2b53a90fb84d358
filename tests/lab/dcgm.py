"""A stand-in for dcgmi, and its JSON."""

import json

# Like the real one, it knows GPUs by numbers of its own, and runs one diagnostic at a time.
_DCGMI = """#!/bin/sh
[ "$1" != discovery ] || {{ printf '| 7      | Name: A100 |\\n|        | Device UUID: {uuid}   |\\n'; exit; }}
[ "$*" = "diag -r 2 -i 7 -j -t 1800" ] || {{ echo "Invalid arguments: $*"; exit 255; }}
mkdir "$0.running" || {{ echo "A diag instance is already running"; exit 217; }}
sleep {seconds}
rmdir "$0.running"
cat <<'.'
{report}
.
exit {status}
"""
PERSISTENCE = {"warning": "Persistence mode is disabled", "error_id": 29, "error_severity": 5}
MISMATCH = {"warning": "A memory mismatch was detected", "error_id": 40, "error_severity": 2}
REMAP = {"warnings": "Pending row remap", "error_id": 85, "error_severity": 6}


def report(root="DCGM Diagnostic", software=("Pass",), memory=None, **more):
    def category(name, test, status, *warnings):
        result = {"entity_id": 0, "status": status} | ({"warnings": warnings[0]} if warnings else {})
        return {"category": name, "tests": [{"name": test, "results": [result]}]}

    categories = [
        category("Deployment", "software", *software),
        *([category("Hardware", "memory", *memory)] if memory else []),
    ]
    return json.dumps({root: {"test_categories": categories, **more}}, indent=1)


def install_dcgmi(host, gpu, text, status, seconds=0):
    host.write(host.bin / "dcgmi", _DCGMI.format(uuid=gpu.uuid, report=text, status=status, seconds=seconds), 0o755)
