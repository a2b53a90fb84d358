"""What a run does to a host, in words, before and after it is done."""

from __future__ import annotations

from collections.abc import Sequence

# A verb and its object, such as ("fence", "GPU 3").
Act = Sequence[str]

_IRREGULAR = {
    "put": "put",
    "rebuild": "rebuilt",
    "set": "set",
    "shrink": "shrank",
    "stop": "stopped",
    "run": "ran",
    "withdraw": "withdrew",
    "write": "wrote",
}


def will_do(acts: Sequence[Act], *, is_check_mode: bool) -> str:
    return f"{'would' if is_check_mode else 'will'} {_listed([f'{verb} {thing}' for verb, thing in acts])}"


def done(acts: Sequence[Act]) -> str:
    past = [(_IRREGULAR.get(verb, f"{verb.removesuffix('e')}ed"), thing) for verb, thing in acts]
    return _listed([f"{verb} {thing}" for verb, thing in past])


def _listed(phrases: Sequence[str]) -> str:
    return f"{', '.join(phrases[:-1])}, and {phrases[-1]}" if phrases[1:] else phrases[0]
