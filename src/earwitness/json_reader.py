"""Read parsed JSON into dataclasses, with errors that give the path of the invalid value."""

import reprlib
from collections.abc import Collection
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, cast, get_args, get_origin

_MAX_SECONDS = 1e10  # Over 300 years. It keeps conversions to integer milliseconds finite.
_TIME_KEYS = {"start", "end", "duration"}
# For each annotation, the accepted types of a parsed value, and their name in error messages.
_JSON_TYPES: dict[object, tuple[tuple[type, ...], str]] = {
    str: ((str,), "a string"),
    str | None: ((str,), "a string"),
    int: ((int, float), "a number"),
    float: ((int, float), "a number"),
    bool: ((bool,), "true or false"),
    list: ((list,), "an array"),
    dict: ((dict,), "an object"),
}


def read_dataclass[T](
    cls: type[T], data: Any, path: str = "", required_keys: Collection[str] = ()
) -> T:
    """Build `cls` from a JSON object whose keys are its field names.

    Unknown keys are ignored, and null counts as absent. Of a list, only items that are dataclasses
    are checked.

    Args:
        cls: A dataclass.
        data: The parsed JSON.
        path: The path of `data` in its document.
        required_keys: Keys that must be present although their fields have defaults.

    Raises:
        ValueError: If a value is missing, has the wrong type, or is a time that is out of range.
    """
    if not isinstance(data, dict):
        raise _build_error(path or "the root", data, "an object")
    prefix, values = f"{path}." if path else "", {}
    for key, is_required, accepted_types, type_name, item_class in _describe_fields(cast(Any, cls)):
        if (value := data.get(key)) is None:
            if is_required or key in required_keys:
                raise ValueError(f"{prefix}{key} is missing")
            continue
        # `bool` is a subclass of `int`, but true is not a JSON number.
        if not isinstance(value, accepted_types) or (type(value) is bool and int in accepted_types):
            raise _build_error(prefix + key, value, type_name)
        if key in _TIME_KEYS and not 0 <= data[key] <= _MAX_SECONDS:
            raise _build_error(prefix + key, value, f"seconds from 0 to {_MAX_SECONDS:g}")
        if item_class:
            value = [
                read_dataclass(item_class, item, f"{prefix}{key}[{index}]")
                for index, item in enumerate(data[key])
            ]
        values[key] = value
    if "end" in values and data["end"] < data["start"]:
        raise _build_error(f"{prefix}end", data["end"], f"at least its start, {data['start']}")
    return cls(**values)


@cache
def _describe_fields(cls: Any) -> list[tuple[str, bool, tuple[type, ...], str, Any]]:
    """Return each field's name, whether it is required, its `_JSON_TYPES` and its item class."""
    return [
        (
            field.name,
            field.default is MISSING and field.default_factory is MISSING,
            *(_JSON_TYPES.get(field.type) or _JSON_TYPES[get_origin(field.type)]),
            next(filter(is_dataclass, get_args(field.type)), None),
        )
        for field in fields(cls)
    ]


def _build_error(path: str, value: object, expected: str) -> ValueError:
    return ValueError(f"{path} is {reprlib.repr(value)}, expected {expected}")
