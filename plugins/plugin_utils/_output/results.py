"""What a task returns, and the error that ends it before any change."""

from __future__ import annotations

from typing import Any


class Refusal(Exception):
    """Nothing may be changed; the message names the remedy."""


Result = dict[str, Any]


def failed(message: str) -> Result:
    return {"failed": True, "msg": message}
