"""Values as users type them, checked against a spec."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._options import OptionError, Spec, check_values


def validated(spec: Spec, given: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: _tidied(value, spec.get(name, {})) for name, value in given.items() if not is_unset(value)}
    result = ArgumentSpecValidator(spec).validate(values)
    if result.unsupported_parameters:
        unknown, known = ", ".join(sorted(result.unsupported_parameters)), ", ".join(sorted(spec))
        raise OptionError(f"there is no option {unknown}; the options are {known}")
    if result.error_messages:
        raise OptionError(f"{result.error_messages[0]} (the option, or its gpufleet_ variable)")
    options: dict[str, Any] = result.validated_parameters
    check_values(options)
    return options


def is_unset(value: Any) -> bool:
    """An AWX survey's unanswered question arrives as an empty string."""
    return value is None or (isinstance(value, str) and not value.strip())


def _tidied(value: Any, option: dict[str, Any]) -> Any:
    if not isinstance(value, str):
        return value
    if "choices" in option and option["type"] == "list":
        return value.lower().replace(",", " ").split()
    return value.strip().lower() if "choices" in option else value.strip()
