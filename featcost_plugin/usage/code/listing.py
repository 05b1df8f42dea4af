"""The views that Python code takes from the registry as it runs, and the filters that it applies."""

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Self, get_args

from featcost_plugin.registry.catalog import Catalog, View
from featcost_plugin.result.lifecycle import ViewKind
from featcost_plugin.usage.code.strings import GAP, UNKNOWN, Text

_STORED = ("batch", "stream", "push", "derived")
LISTINGS: dict[str, Sequence[str]] = {
    "list_all_feature_views": get_args(ViewKind),
    "list_feature_views": _STORED,
    "list_batch_feature_views": _STORED,
    "list_stream_feature_views": ("stream", "push", "derived"),
    "list_on_demand_feature_views": ("on_demand",),
    "list_label_views": ("label",),
}
"""Feast's methods that list views, each with the kinds that it may give."""


class Listed(Text):
    """A view that came from the registry, or the name of one. Its text is the view's name."""

    view: View | None = None  # None for the name

    @classmethod
    def of(cls, view: View, line: int) -> Self:
        """Return a view's name as text at this line, which remembers the view that it stands for."""
        listed = cls(view.name, line)
        listed.view = view
        return listed

    def attribute(self, name: str) -> Text:
        """Return the value of one of the view's attributes, as far as it is a string."""
        return {"name": Listed(self, self.line), "projection": self}.get(name, UNKNOWN)


class Projection(Text):
    """One of a service's views, or its name. Its text is empty, as the service is a reader already."""


def listed_views(
    catalog: Catalog, method: str, tags: Iterable[Sequence[str]], line: int
) -> tuple[Listed, ...]:
    """Return the views that one of Feast's `list_*` calls gives, filtered by these tags and values.

    A tag or a value that the code does not show matches any view.
    """
    known = [pair for pair in tags if len(pair) == 2 and GAP not in "".join(pair)]
    return tuple(
        Listed.of(view, line)
        for view in catalog.views.values()
        if view.kind in LISTINGS[method] and all(view.tags.get(tag) == value for tag, value in known)
    )


class _Undecided(Exception):
    """Only running the code would tell."""


def is_true(test: ast.expr, evaluate: Callable[[ast.expr], object]) -> bool | None:
    """Return whether an `if` condition in the user's code is true, or None if that cannot be told.

    `evaluate` works out its strings.
    """
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return None if (is_met := is_true(inner, evaluate)) is None else not is_met
        case ast.BoolOp(operator, parts):
            deciding, are_met = isinstance(operator, ast.Or), [is_true(part, evaluate) for part in parts]
            return deciding if deciding in are_met else None if None in are_met else not deciding
    try:
        return bool(_known(test, evaluate))
    except _Undecided:
        return None


def _known(node: ast.expr, evaluate: Callable[[ast.expr], object]) -> object:
    """Return the value of a simple expression on a view's name, owner or tags. Raises `_Undecided`."""
    match node:
        case ast.Constant(constant):
            return constant
        case ast.Attribute(ast.Name() as variable, "tags" | "owner" | "online" as attribute):
            if isinstance(listed := evaluate(variable), Listed) and listed.view:
                return getattr(listed.view, attribute)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
            return (_known(left, evaluate) == _known(right, evaluate)) == isinstance(operator, ast.Eq)
        case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
            part, whole = _known(left, evaluate), _known(right, evaluate)
            if isinstance(part, str) and isinstance(whole, str | dict | tuple):
                return (part in whole) == isinstance(operator, ast.In)
        case ast.Call(ast.Attribute(owner, "startswith" | "endswith" as method), [affix], []):
            if isinstance(name := _known(owner, evaluate), str):
                wanted = _known(affix, evaluate)
                return getattr(name, method)(wanted if isinstance(wanted, tuple) else str(wanted))
        case ast.Call(ast.Attribute(owner, "get"), [key, *default], []):
            if isinstance(tags := _known(owner, evaluate), dict):
                return tags.get(_known(key, evaluate), _known(default[0], evaluate) if default else None)
        case ast.Subscript(owner, key):
            if isinstance(tags := _known(owner, evaluate), dict):
                return tags.get(_known(key, evaluate))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return tuple(str(_known(item, evaluate)) for item in items)
        # Any other variable may be set from outside, unless its name says that it is a constant.
        case ast.Name(name) | ast.Attribute(attr=name):
            value = evaluate(node)
            strings = value if isinstance(value, tuple) else (value,)
            is_known = bool(strings) and all(isinstance(text, str) and GAP not in text for text in strings)
            if isinstance(value, Listed) or (name.isupper() and is_known):
                return value
    raise _Undecided
