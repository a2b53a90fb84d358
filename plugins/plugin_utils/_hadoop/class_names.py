"""Settings that name a Java class."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

from .configuration import Configuration
from .problem import Problem, doubt, quoted


def class_problem(config: Configuration, setting: str, known: Sequence[str], rule: str) -> Iterator[Problem]:
    """Find a setting that names a class which Hadoop cannot load.

    The first of `known` is the one to suggest where none is near.
    """
    name, place = config.trimmed(setting), config.place(setting)
    if name in known:
        return
    near = difflib.get_close_matches(name[:200], known, n=1, cutoff=0.9) or [
        each for each in known if each.endswith(f".{name}")
    ]
    if near or "." not in name or name.startswith("org.apache.hadoop.") or not re.fullmatch(r"[\w.$]+", name):
        yield Problem(
            rule, f"the class {quoted(name)} does not exist", f"Set {setting} to {(near or known)[0]}.", place
        )
    else:
        yield doubt(f"the class {quoted(name)} is not Hadoop's own", "Check that it is on the class path.", place)
