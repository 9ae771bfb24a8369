"""Parses Pulumi's policy config format, and applies a config to what a pack declares."""

import difflib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json

Level = Literal["advisory", "mandatory", "remediate", "disabled"]
LEVELS: tuple[Level, ...] = get_args(Level)

ALL = "all"
_LEVEL_KEY = "enforcementLevel"
_SHORTEST_PART = 4


@dataclass(frozen=True, slots=True)
class Policy:
    """A policy as its pack declares it."""

    name: str
    description: str
    level: Level
    # A JSON Schema of its parameters; None if it takes none.
    schema: Json | None = None
    defaults: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ConfigEntry:
    """What a config says about one policy, or about `all`."""

    level: Level | None = None
    parameters: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Config:
    entries: Mapping[str, ConfigEntry] = field(default_factory=dict)
    # Where it was written, for error messages.
    origin: str = "The pack's default config"


@dataclass(frozen=True, slots=True)
class PolicySetting:
    """How one policy runs, after all configs are applied."""

    level: Level
    parameters: Json


# The enabled policies, by name.
Settings = Mapping[str, PolicySetting]


def parse_config(text: str | bytes, origin: str) -> Config:
    try:
        # json accepts a byte order mark only in bytes, and one can be pasted into a PolicyGroup.
        document = json.loads(text.encode() if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and not error.doc.strip():
            return Config(origin=origin)
        raise InputError(f"{origin} is not JSON, as a pack config must be: {error}.") from error
    if document is None:
        return Config(origin=origin)
    if not isinstance(document, dict):
        raise InputError(f'{origin} must hold one JSON object, such as {{"all": "advisory"}}.')
    if isinstance(document.get("environments"), list) and document.pop("environments"):
        raise InputError(
            f"{origin} refers to Pulumi ESC environments, which need a Pulumi account. "
            "Write their values into the config."
        )
    entries = {name: _entry(value, f'{origin}: "{name}"') for name, value in document.items()}
    return Config(entries, origin)


def _entry(value: Any, where: str) -> ConfigEntry:
    if isinstance(value, str):
        return ConfigEntry(_level(value, where))
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a level, or an object with {_LEVEL_KEY} and parameters.")
    parameters = {key: child for key, child in value.items() if key != _LEVEL_KEY}
    # A mistyped key would be taken as a parameter, and silently leave the level unchanged.
    for key in difflib.get_close_matches(_LEVEL_KEY, parameters, cutoff=0.85):
        raise InputError(f'{where} has the key "{key}". Did you mean "{_LEVEL_KEY}"?')
    return ConfigEntry(
        _level(value[_LEVEL_KEY], where) if _LEVEL_KEY in value else None, parameters
    )


def _level(value: Any, where: str) -> Level:
    for level in LEVELS:
        if value == level:
            return level
    raise InputError(f"{where} has the level {json.dumps(value)}. Use one of {', '.join(LEVELS)}.")


def nearest(name: str, names: Iterable[str]) -> str:
    """Return the name that was most likely meant."""
    wanted = name.lower()

    def similarity(candidate: str) -> tuple[bool, float]:
        candidate = candidate.lower()
        ratio = difflib.SequenceMatcher(None, wanted, candidate).ratio()
        return wanted in candidate, ratio

    return max(sorted(names), key=similarity)


def did_you_mean(name: str, names: Iterable[str]) -> str | None:
    """Return a question that offers the nearest name, or None if even that one is far off."""
    meant = nearest(name, names)
    is_part = len(name) >= _SHORTEST_PART and name.lower() in meant.lower()
    is_close = difflib.get_close_matches(name.lower(), [meant.lower()], cutoff=0.75)
    return f'Did you mean "{meant}"?' if is_part or is_close else None


def resolve(
    policies: Collection[Policy], initial: Config, config: Config, dormant: Collection[str] = ()
) -> dict[str, PolicySetting]:
    """Return every policy's setting, by Pulumi's order of precedence.

    A config may also name the `dormant` policies, which `all` does not affect.
    """
    _check_names(config, {ALL, *(policy.name for policy in policies), *dormant})
    settings = {
        policy.name: _overlaid(
            policy, [*_layers(initial, policy.name), *_layers(config, policy.name)]
        )
        for policy in policies
    }
    for name in sorted(config.entries.keys() & dormant):
        settings[name] = _overlaid(Policy(name, "", "disabled"), [config.entries[name]])
    return settings


def _check_names(config: Config, known: Collection[str]) -> None:
    for name in config.entries:
        if name not in known:
            hint = did_you_mean(name, known) or (
                "Check that the config is for this pack. --list-policies shows its policies."
            )
            raise InputError(
                f'{config.origin} names the policy "{name}", which the pack does not have. {hint}'
            )


def _layers(config: Config, name: str) -> tuple[ConfigEntry, ConfigEntry]:
    """Return the level of `all`, and then the policy's own entry."""
    unset = ConfigEntry()
    return ConfigEntry(config.entries.get(ALL, unset).level), config.entries.get(name, unset)


def _overlaid(policy: Policy, entries: Iterable[ConfigEntry]) -> PolicySetting:
    level, parameters = policy.level, dict(policy.defaults)
    for entry in entries:
        level = entry.level or level
        parameters.update(entry.parameters)
    return PolicySetting(level, parameters)


def check_parameters(policy: Policy, parameters: Json, origin: str) -> None:
    where = f'{origin}: the policy "{policy.name}"'
    if policy.schema is None:
        if parameters:
            raise InputError(f"{where} takes no parameters. Remove {', '.join(parameters)}.")
    elif (parameters or policy.schema.get("required")) and (
        errors := _schema_errors(policy.schema, parameters)
    ):
        raise InputError(
            f"{where} cannot take its parameters: {Secrets(parameters).scrub('; '.join(errors))}. "
            "--list-policies shows what it takes."
        )


def _schema_errors(schema: Json, parameters: Json) -> list[str]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # Pulumi takes drafts 4 to 7, which disagree on such keywords as exclusiveMinimum.
    for draft in (jsonschema.Draft7Validator, jsonschema.Draft4Validator):
        try:
            draft.check_schema(schema)
            # An empty registry keeps a $ref from being fetched over the network.
            errors = list(draft(schema, registry=Registry()).iter_errors(parameters))
        except (jsonschema.SchemaError, Unresolvable, RecursionError):
            continue
        return sorted(
            f"{error.json_path.removeprefix('$.')}: {error.message}"
            if error.path
            else error.message
            for error in errors
        )
    return ["its schema is not a self-contained JSON Schema of draft 4 to 7"]
