"""The registry of classes that a saved fit may contain.

A file refers to a class by a frozen tag, and to its attributes by frozen field names. Most registrations are
in `storage/schema.py`. This module imports nothing from brmx, so that a term or a subclass of `Fit` can
instead register itself with `stored_as`.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

CLASS_BY_TAG: dict[str, type] = {}
TAG_BY_CLASS: dict[type, str] = {}
# These two exclude what a class inherits.
_DECLARED_FIELDS: dict[type, dict[str, str]] = {}
_DECLARED_TRANSIENT_ATTRIBUTES: dict[type, tuple[str, ...]] = {}


class SchemaError(TypeError):
    """A registered class and its registration disagree. This is a defect in brmx, not bad input."""


def register_type(
    cls: type, tag: str | None, /, *fields: str, transient: Iterable[str] = (), **renamed_fields: str
) -> None:
    """Allow a dataclass or NamedTuple in saved fits. It inherits the fields of its registered base classes.

    Args:
        cls: The class.
        tag: Its capitalised name in files, or None for a base class that has no instances.
        fields: Field names in files that are also the names of the attributes.
        transient: Attributes that are not stored, and take their defaults when a fit is loaded.
        renamed_fields: Other fields, each as `name_in_files="attribute"`.
    """
    if tag is not None:
        if not tag[:1].isupper() or CLASS_BY_TAG.setdefault(tag, cls) is not cls:
            raise SchemaError(f"The tag '{tag}' of {cls.__qualname__} must be capitalised and unique.")
        TAG_BY_CLASS[cls] = tag
    _DECLARED_FIELDS[cls] = {name: name for name in fields} | renamed_fields
    _DECLARED_TRANSIENT_ATTRIBUTES[cls] = tuple(transient)


def stored_as[T: type](tag: str | None, /, *fields: str, **renamed_fields: Any) -> Callable[[T], T]:
    """Return a class decorator that calls `register_type`."""

    def register(cls: T) -> T:
        register_type(cls, tag, *fields, **renamed_fields)
        return cls

    return register


def get_stored_fields(cls: type) -> dict[str, str]:
    """Return a mapping from field names in files to attributes, after checking it against the class."""
    fields: dict[str, str] = {}
    transient: list[str] = []
    for base in reversed(cls.__mro__):
        fields |= _DECLARED_FIELDS.get(base, {})
        transient += _DECLARED_TRANSIENT_ATTRIBUTES.get(base, ())
    registered, actual = {*fields.values(), *transient}, set(get_field_defaults(cls))
    if registered != actual:
        raise SchemaError(
            f"{cls.__qualname__} differs from its registration in storage/schema.py or @stored_as. "
            f"Attributes that are not registered: {sorted(actual - registered)}. "
            f"Registered attributes that do not exist: {sorted(registered - actual)}. "
            "Register a new attribute and give it a default; map a renamed one as old_name='new_name'; "
            "remove a deleted one from old files in storage/migrations.py."
        )
    return fields


def get_field_defaults(cls: Any) -> dict[str, Any]:
    """Return each constructor argument's default value, or `dataclasses.MISSING`."""
    if issubclass(cls, tuple):
        return dict.fromkeys(cls._fields, dataclasses.MISSING)  # type: ignore[attr-defined]
    return {field.name: field.default for field in dataclasses.fields(cls) if field.init}
