"""Numbers for objects, since PyTorch's operators take no others."""

import itertools
import weakref
from typing import TypeVar

from ._errors import InvalidHandleError

_keys = itertools.count(1)
_living: "weakref.WeakValueDictionary[int, Keyed]" = weakref.WeakValueDictionary()


class Keyed:
    def __init__(self) -> None:
        self._key = next(_keys)
        _living[self._key] = self


T = TypeVar("T", bound=Keyed)


def find(kind: type[T], key: int) -> T:
    found = _living.get(key)
    if not isinstance(found, kind):
        raise InvalidHandleError(f"this {kind.__name__} has been freed")
    return found
