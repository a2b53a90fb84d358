"""Hadoop's Configuration: which definition wins, and what `get()` makes of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...module_utils._shell import excerpt
from . import java
from .files import ConfigError, ConfigUnknown, Place
from .secrets import SITE_PATTERNS, Redactor
from .xml_reader import Definition

VALUE_LIMIT = 1024 * 1024
EXPANSION_LIMIT = 8 * VALUE_LIMIT
_MAX_SUBSTITUTIONS = 20
_VARIABLE = re.compile(r"\$\{([^} $]+)\}")
_LAUNCHERS = re.compile(r"(yarn|hadoop)\.(home\.dir|log\.dir|log\.file|id\.str)")
_WHILE_IT_RUNS = "Audit the host while the daemon runs, with become; or write the value out."
_ENVIRONMENT = re.compile(r"env\.(?=.)(.*?)(?:(:?-)(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Jvm:
    """What a daemon's process adds to its files."""

    env: Mapping[str, str] = field(default_factory=dict)
    system_properties: Mapping[str, str] = field(default_factory=dict)
    # -D options after the main class, which beat every file.
    overrides: Mapping[str, str] = field(default_factory=dict)
    # Where the environment is unknown: the text of the scripts that would set it.
    env_scripts: str = ""
    # Whether these come from a process. If not, what Hadoop's launcher would add is unknown.
    is_real: bool = True

    @cached_property
    def set_by_scripts(self) -> frozenset[str]:
        return frozenset(re.findall(r"\b(\w+)=", self.env_scripts))


class Configuration:
    def __init__(
        self, definitions: Iterable[Definition], jvm: Jvm | None = None, defaults: Mapping[str, str] | None = None
    ) -> None:
        self._jvm = jvm or Jvm()
        self._defaults = defaults or {}
        self._given = tuple(definitions)
        self._winners: dict[str, Definition] = {}
        self._final: set[str] = set()
        self._raw: dict[str, str | None] = {}
        self._values: dict[str, str | None] = {}
        self._expansion_left = EXPANSION_LIMIT
        for definition in self._given:
            if definition.value is not None and definition.name not in self._final:
                self._winners[definition.name] = definition
            if definition.final:
                self._final.add(definition.name)
        site_patterns = self._winners.get(SITE_PATTERNS)
        self._redactor = Redactor(site_patterns.value if site_patterns else None)

    def plus(self, definitions: Iterable[Definition]) -> Configuration:
        return Configuration([*self._given, *definitions], self._jvm, self._defaults)

    def names(self) -> list[str]:
        """List the settings that a file gives a value."""
        return list(self._winners)

    def definitions(self, names: Collection[str] | None = None) -> dict[str, list[Definition]]:
        """List every definition of each name, or of those names, in order, with those that lose."""
        by_name: dict[str, list[Definition]] = {}
        for definition in (each for each in self._given if names is None or each.name in names):
            shown = replace(definition, value=self.shown(definition.name, definition.value))
            by_name.setdefault(definition.name, []).append(shown)
        return by_name

    def has_same(self, name: str, other: Configuration) -> bool:
        """Say whether another configuration has the same value.

        It compares passwords too, which `raw` shows as equal.
        """
        return self._written(name) == other._written(name)

    def secrets(self) -> list[tuple[str, str]]:
        """Give the name and value of each password, for whoever must show the files' own text without them."""
        pairs = [(item.name, item.value) for item in self._given if item.value]
        return [(name, value) for name, value in pairs if self.shown(name, value) != value]

    def is_final(self, name: str) -> bool:
        return name in self._final

    def depends_on_process(self, name: str) -> bool:
        """Say whether the daemon's arguments or environment have a part in the value."""
        return self.get(name) != Configuration(self._given, None, self._defaults).get(name)

    def place(self, name: str) -> Place | None:
        return self._winners[name].place if name in self._winners else None

    def raw(self, name: str) -> str | None:
        if name not in self._raw:
            self._raw[name] = self.shown(name, self._written(name))
        return self._raw[name]

    def _written(self, name: str) -> str | None:
        return self._jvm.overrides.get(
            name, self._winners[name].value if name in self._winners else self._defaults.get(name)
        )

    def get(self, name: str) -> str | None:
        if name not in self._values:
            self._values[name] = self._expanded(name)
        return self._values[name]

    def _expanded(self, name: str) -> str | None:
        original = text = self.raw(name)
        if text is None:
            return None
        for _ in range(_MAX_SUBSTITUTIONS):
            reference = _VARIABLE.search(text)
            value = reference and self._variable(reference[1], name)
            if reference is None or value is None:
                return text
            self._expansion_left -= len(value)
            if self._expansion_left < 0:
                message = f"with {excerpt(name)}, the variables expand to over 8 MiB in all"
                raise ConfigUnknown(message, "Use fewer, or shorten them.", self.place(name))
            if reference[0] in value:
                return original
            text = text[: reference.start()] + value + text[reference.end() :]
            if len(text) > VALUE_LIMIT:
                raise ConfigUnknown(f"{excerpt(name)} expands to over 1 MiB", "Shorten it.", self.place(name))
        raise ConfigError(
            f"{excerpt(name)} needs {_MAX_SUBSTITUTIONS} or more substitutions, so its variables may form a cycle",
            "Break the cycle, or use fewer variables.",
            self.place(name),
        )

    def trimmed(self, name: str, default: str = "") -> str:
        value = self.get(name)
        return default if value is None else java.trim(value)

    def boolean(self, name: str, default: bool) -> bool:
        return {"true": True, "false": False}.get(self.trimmed(name).lower(), default)

    def _variable(self, variable: str, setting: str) -> str | None:
        if environment := _ENVIRONMENT.fullmatch(variable):
            name, operator, default = environment.groups()
            if name in self._jvm.set_by_scripts:
                raise ConfigUnknown(
                    f"{excerpt(setting)} depends on ${excerpt(name)}, which a script sets as the daemon starts",
                    _WHILE_IT_RUNS,
                    self.place(setting),
                )
            value = self.shown(name, self._jvm.env.get(name))
            if operator and (value is None or (operator == ":-" and not value)):
                value = default
        else:
            value = self.shown(variable, self._jvm.system_properties.get(variable))
            if value is None and not self._jvm.is_real and _LAUNCHERS.fullmatch(variable):
                raise ConfigUnknown(
                    f"{excerpt(setting)} depends on {variable}, which Hadoop's launcher sets",
                    _WHILE_IT_RUNS,
                    self.place(setting),
                )
        return self.raw(java.trim(variable)) if value is None else value

    def shown(self, name: str, value: str | None) -> str | None:
        return value and self._redactor.value(name, value)


def differing(before: Configuration, after: Configuration) -> list[str]:
    """Give the settings that a daemon would read differently."""
    return sorted(name for name in {*before.names(), *after.names()} if not before.has_same(name, after))
