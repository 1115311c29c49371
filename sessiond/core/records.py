"""Dataclasses for the wide records that are made by the thousand, or copied at every commit.

A frozen dataclass sets each field through a call, so making a `Message` took ten times as long.
These are frozen for the type checker alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Make a class a dataclass whose instances are never changed."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


def as_dict(instance: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name. Unlike `dataclasses.asdict`, it copies no value."""
    places, read = _layout(instance.__class__)
    return dict(zip(places, read(instance), strict=True))


if TYPE_CHECKING:
    from dataclasses import replace as replace  # So that mypy checks the names and the values.
else:

    def replace(instance, /, **changes):
        """Copy a record with some fields changed, as `dataclasses.replace` does but faster."""
        places, read = _layout(type(instance))
        values = list(read(instance))
        for name, value in changes.items():
            values[places[name]] = value
        return type(instance)(*values)


@cache
def _layout(cls: Any) -> tuple[dict[str, int], Callable[[Any], tuple[Any, ...]]]:
    """Give each field's position, and a function that reads them all. There must be several."""
    places = {each.name: place for place, each in enumerate(fields(cls))}
    return places, attrgetter(*places)
