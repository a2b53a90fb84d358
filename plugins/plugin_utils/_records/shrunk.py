"""What a worker keeps in shrunk.json, from before it is shrunk at the ResourceManager until it is back in service."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from .documents import FORMAT

NAME = "shrunk.json"
# An empty file. It says that the node was returned while the ResourceManager kept it, with its overcommit timeout.
TIMEOUT_NOTE = "overcommit-timeout"


@dataclass(frozen=True)
class Shrunk:
    # What the ResourceManager had for the node, and the operator's overrides among that.
    size: dict[str, int]
    overrides: dict[str, int]

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}).encode() + b"\n"
