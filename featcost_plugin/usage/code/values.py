"""The values that Python code is worked out to have, and the record of those that it holds or uses."""

from collections.abc import Iterator
from dataclasses import replace

from featcost_plugin.usage.code.listing import Listed
from featcost_plugin.usage.code.strings import GAP, UNKNOWN, Strings, Text


class Pairs(tuple["Value", ...]):
    """A dictionary, as its keys and values in pairs."""


Value = Text | tuple["Value", ...]


def texts_in(value: Value) -> Iterator[Text]:
    """Yield every string in a value, however deep."""
    if isinstance(value, Text):
        yield value
    else:
        yield from (text for item in value for text in texts_in(item))


def items_of(value: Value) -> tuple[Value, ...]:
    """Return what iterating over a value gives."""
    if isinstance(value, Text):
        return (UNKNOWN,) if value == GAP else (value, UNKNOWN)
    return tuple(items_of(pair)[0] for pair in value) if isinstance(value, Pairs) else value


class SeenValues:
    """The strings and lists met so far. They are told apart by identity: equal lists may be two models'."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Value, Strings]] = {}

    def __iter__(self) -> Iterator[Strings]:
        """Yield the strings of each value, in the order in which they were met."""
        return (strings for _, strings in self._seen.values())

    def note(self, value: Value, name: str = "", is_used: bool = True) -> None:
        """Remember a value, and the lists inside it."""
        if id(value) in self._seen:
            known = self._seen[id(value)][1]
            if is_used and not known.is_used:
                self._seen[id(value)] = value, replace(known, is_used=True)
        elif isinstance(value, Text):
            self._seen[id(value)] = value, Strings((value,), name, is_list=False, is_used=is_used)
        elif isinstance(value, Pairs):
            for side in zip(*value, strict=True):
                self.note(side, name)
        else:
            texts = tuple(item for item in value if isinstance(item, Text))
            self._seen[id(value)] = value, Strings(texts, name, is_used=is_used)
            for item in value:
                if not isinstance(item, Text):
                    self.note(item)

    def note_shown(self, value: Value) -> None:
        """Remember a value that is only printed or compared. A view from the registry is not read by that."""
        if not any(isinstance(text, Listed) for text in texts_in(value)):
            self.note(value)

    def forget(self, value: Value) -> None:
        """Stop reporting a value that the code only assigned, on the way to building another."""
        if id(value) in self._seen and not self._seen[id(value)][1].is_used:
            del self._seen[id(value)]
