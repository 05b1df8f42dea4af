"""Edits to `featcost.yaml`, made in its lines so that comments and layout stay."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from featcost_plugin.config.document import KeyPath

Changes = Mapping[KeyPath, str | None]
"""The new text of each value, or None to delete it. A list or a section goes with its last entry."""


def rewritten(text: str, changes: Changes) -> str | None:
    """Return the text with these changes, or None if no edit of its lines gives them, as with anchors."""
    try:
        values, new = _values(text), text
        if changes.keys() - {place for place, _ in walk(values, ())}:
            return None  # A value that is merged in with << is not written at its place.
        wanted = _changed(values, changes, ())
        for place, value in sorted(_lifted(values, changes, ()), key=_later_first):
            start, end, put = _splice(new, place, value)
            new = new[:start] + put + new[end:]
        return new if (_values(new) or {}) == wanted else None
    except (yaml.YAMLError, LookupError):
        return None


def with_value(text: str, place: KeyPath, value: str) -> str | None:
    """Set a plain value, and add its key and its sections where they are missing."""
    try:
        wanted = section = _values(text)
        node: Any = yaml.compose(text, yaml.BaseLoader)
        depth = 0
        while depth < len(place) and place[depth] in (children := {k.value: v for k, v in node.value}):
            node, depth = children[place[depth]], depth + 1
        for step in place[:-1]:
            section = section.setdefault(step, {})
        section[place[-1]] = value
        if sum(other is section for _, other in walk(wanted, ())) > 1:
            return None  # An anchor shares it with another view.
        if depth == len(place):
            return rewritten(text, {place: value})
        keys = [str(step) if str(step).isidentifier() else json.dumps(step) for step in place[depth:]]
        entry = f"{keys[0]}: {''.join(f'{{{key}: ' for key in keys[1:])}{value}{'}' * len(keys[1:])}"
        newline, at = "\r\n" if "\r\n" in text else "\n", _end(node.value[-1][1]) if node.value else 0
        if node.flow_style:
            at, put = (at, f", {entry}") if node.value else (node.start_mark.index + 1, entry)
        else:
            at = min(end for end in (text.find(newline, at), len(text)) if end >= 0)
            put = f"{newline}{' ' * node.start_mark.column}{entry}"
        new = text[:at] + put + text[at:]
        return new if _values(new) == wanted else None
    except (yaml.YAMLError, LookupError, AttributeError, TypeError):
        return None


def _values(text: str) -> Any:
    """Parse YAML, and keep every value as the text that was typed."""
    return yaml.load(text, yaml.BaseLoader)


def _later_first(change: tuple[KeyPath, str | None]) -> list[tuple[int, str]]:
    """Return a sort key that puts a list's later items first, so that deleting one moves no other."""
    return [(-step, "") if isinstance(step, int) else (0, step) for step in change[0]]


def _children(values: Any) -> dict[Any, Any]:
    """Return a mapping's entries or a list's items by position. A plain value has none."""
    return values if isinstance(values, dict) else dict(enumerate(values if isinstance(values, list) else ()))


def walk(values: Any, place: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yield every value at or below a place, with its own place."""
    yield place, values
    for step, child in _children(values).items():
        yield from walk(child, (*place, step))


def _is_gone(values: Any, changes: Changes, place: KeyPath) -> bool:
    """Return whether the changes delete this value, or every entry inside it."""
    if place in changes:
        return changes[place] is None
    children = _children(values)
    return bool(place and children) and all(_is_gone(v, changes, (*place, k)) for k, v in children.items())


def _lifted(values: Any, changes: Changes, place: KeyPath) -> Iterator[tuple[KeyPath, str | None]]:
    """Yield the changes, with a list or section that loses every entry deleted as a whole."""
    if _is_gone(values, changes, place) or place in changes:
        yield place, changes.get(place)
    else:
        for step, child in _children(values).items():
            yield from _lifted(child, changes, (*place, step))


def _changed(values: Any, changes: Changes, place: KeyPath) -> Any:
    """Return the values as they should be after the changes."""
    if not isinstance(values, dict | list):
        return changes.get(place, values)
    kept = {
        step: _changed(child, changes, (*place, step))
        for step, child in _children(values).items()
        if not _is_gone(child, changes, (*place, step))
    }
    return kept if isinstance(values, dict) else [*kept.values()]


def _splice(text: str, place: KeyPath, value: str | None) -> tuple[int, int, str]:
    """Return the start and end of the text that one change replaces, and what to put there."""
    node: Any = yaml.compose(text, yaml.BaseLoader)
    for step in place:
        parent = node
        if isinstance(parent, yaml.MappingNode):
            first, node = {key.value: (key, child) for key, child in parent.value}[step]
        else:
            first = node = parent.value[step]
    if value is not None:
        is_word = re.fullmatch(r"[A-Za-z_][\w-]*|[0-9]+[dh]", value)
        quote = node.style if node.style in ("'", '"') else ""
        put = f"{quote}{value}{quote}" if is_word else json.dumps(value)
        return node.start_mark.index, node.end_mark.index, put
    start, end = first.start_mark.index, _end(node)
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text)
    is_alone = re.fullmatch(r"[\s-]*", text[line_start:start]) and re.fullmatch(
        r"\s*,?\s*(#.*)?\s*", text[end:line_end]
    )
    if is_alone:
        return line_start, line_end, ""
    if comma := re.match(r" *, *", text[end:]):
        return start, end + comma.end(), ""
    return len(text[:start].rstrip(" ").removesuffix(",")), end, ""


def _end(node: Any) -> int:
    """Return where a node's last value ends. A block's own end lies beyond the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return node.end_mark.index
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
