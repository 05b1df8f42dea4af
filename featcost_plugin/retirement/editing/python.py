"""Edits to one Python file that leave the rest as written. Each gives None where it cannot be made."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m

from featcost_plugin.retirement.editing.snippets import quoted

_VIEWS = re.compile(r"(Batch|Stream|OnDemand)?FeatureView|(batch|stream|on_demand)_feature_view")
_TAKE_ENABLED = ("FeatureView", "OnDemandFeatureView")
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _assigns(statement: Any, target: m.BaseMatcherNode) -> bool:
    """Return whether a line is one assignment, annotated or not, to a target that matches."""
    assignment = m.Assign(targets=[m.AssignTarget(target)]) | m.AnnAssign(target)  # type: ignore[arg-type]
    return m.matches(statement, m.SimpleStatementLine(body=[assignment]))


def _defines(statement: Any, variable: str) -> bool:
    """Return whether a statement assigns this variable, or defines a function of that name."""
    if isinstance(statement, cst.FunctionDef):
        return statement.name.value == variable
    return isinstance(statement, cst.SimpleStatementLine) and _assigns(statement, m.Name(variable))


def _statement_positions(module: cst.Module, variable: str) -> list[int]:
    """Return the positions of the top-level statements that define the variable or set its attributes."""
    attribute = m.Attribute(m.Name(variable))
    return [
        i
        for i, statement in enumerate(module.body)
        if _defines(statement, variable) or _assigns(statement, attribute)
    ]


def _definition(module: cst.Module, variable: str) -> Any:
    """Return the one top-level statement that defines the variable, or None if there are more or none."""
    definitions = [statement for statement in module.body if _defines(statement, variable)]
    return definitions[0] if len(definitions) == 1 else None


def _call(definition: Any) -> cst.Call | None:
    """Return the call that a statement assigns, or that decorates a function."""
    if isinstance(definition, cst.FunctionDef):
        made = definition.decorators[0].decorator if definition.decorators else None
    else:
        made = definition and definition.body[0].value
    return made if isinstance(made, cst.Call) else None


def _callee(call: cst.Call) -> str:
    """Return the last name of what is called: `FeatureView` for `feast.FeatureView(...)`."""
    return getattr(getattr(call.func, "attr", call.func), "value", "")


def _argument(call: cst.Call, name: str) -> cst.Arg | None:
    """Return the call's keyword argument of this name, or None if it has none."""
    return next(
        (argument for argument in call.args if argument.keyword and argument.keyword.value == name), None
    )


def _spliced(module: cst.Module, start: int, end: int, statements: Sequence[Any]) -> cst.Module:
    """Return the module with these statements in place of those from `start` up to `end`."""
    return module.with_changes(body=[*module.body[:start], *statements, *module.body[end:]])


def _literal(value: object, like: Any = None) -> str:
    """Write a value as Python code, in the quotes of the string `like` where that needs no escapes."""
    if not isinstance(value, str):
        return repr(value)
    return repr(value) if getattr(like, "quote", "") == "'" else quoted(value)


def _with_argument(call: cst.Call, name: str, code: str) -> cst.Call:
    """Set a keyword argument of a call to this code. A new one is laid out as the others are."""
    value = cst.parse_expression(code)
    if old := _argument(call, name):
        return call.with_changes(args=[a.with_changes(value=value) if a is old else a for a in call.args])
    *first, last = call.args
    new = last.with_changes(keyword=cst.Name(name), equal=_TIGHT, value=value, star="")
    # The last argument's comma or blank holds the way to the bracket, and any comment on its line.
    closing = last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else last.whitespace_after_arg
    between: Any = first[-1].comma.whitespace_after if first else call.whitespace_before_args  # type: ignore[union-attr]
    is_broken = isinstance(between, cst.ParenthesizedWhitespace)
    gap: Any = cst.SimpleWhitespace(" ")
    if is_broken:
        gap = between.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    if is_broken and isinstance(closing, cst.ParenthesizedWhitespace):
        gap = gap.with_changes(first_line=closing.first_line)
        closing = closing.with_changes(first_line=cst.TrailingWhitespace())
        if isinstance(last.comma, cst.Comma):
            new = new.with_changes(comma=cst.Comma(whitespace_after=closing))
        else:
            new = new.with_changes(whitespace_after_arg=closing)
    last = last.with_changes(
        comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=cst.SimpleWhitespace("")
    )
    return call.with_changes(args=[*first, last, new])


def _with_tag(module: cst.Module, call: cst.Call, key: str, value: str) -> str:
    """Return the code of the call's `tags` argument with one more tag."""
    like = getattr(_argument(call, "name"), "value", None)
    entry, old = f"{_literal(key, like)}: {_literal(value, like)}", _argument(call, "tags")
    if not old or m.matches(old.value, m.Name("None") | m.Dict(elements=[])):
        return f"{{{entry}}}"
    code = module.code_for_node(old.value)
    is_one_line_dict = isinstance(old.value, cst.Dict) and re.fullmatch(r"\{.*[^,\s]\}", code)
    return f"{code[:-1]}, {entry}}}" if is_one_line_dict else f"{{**{code}, {entry}}}"


def set_in_call(
    module: cst.Module, variable: str, values: Mapping[str, object], tags: Mapping[str, str]
) -> cst.Module | None:
    """Set these values and tags as arguments of Feast's constructor or decorator, if it takes them."""
    call = _call(_definition(module, variable))
    if not call or not call.args or not _VIEWS.fullmatch(_callee(call)):
        return None
    if "enabled" in values and _callee(call) not in _TAKE_ENABLED:
        return None
    new = call
    for name, value in values.items():
        new = _with_argument(new, name, _literal(value, getattr(_argument(call, name), "value", None)))
    for key, value in tags.items():
        new = _with_argument(new, "tags", _with_tag(module, new, key, value))
    return cst.ensure_type(module.deep_replace(call, new), cst.Module)


def add_after(module: cst.Module, variable: str, code: str, apart: bool = False) -> cst.Module | None:
    """Add code after the variable's own statements, or at the end. Never for a variable that a loop sets."""
    positions = _statement_positions(module, variable)
    is_set = m.AssignTarget(m.Name(variable)) | m.For(target=m.Name(variable))
    if any(
        m.findall(statement, is_set)
        for statement in module.body
        if isinstance(statement, cst.For | cst.While)
    ):
        return None
    at = positions[-1] + 1 if positions else len(module.body)
    blank_lines = 2 if isinstance(module.body[at - 1], cst.FunctionDef) else int(apart or not positions)
    first, *rest = cst.parse_module(code + "\n").body
    first = first.with_changes(leading_lines=[cst.EmptyLine()] * blank_lines)
    return _spliced(module, at, at, [first, *rest])


def _without_items(node: Any, unwanted: Callable[[Any], bool]) -> Any:
    """Remove some items from a list or from an import's names, each with the comment on its line."""
    is_list = isinstance(node, cst.List)
    items = [*(node.elements if is_list else node.names)]
    opening, closing = (node.lbracket, node.rbracket) if is_list else (node.lpar, node.rpar)
    # The blank before each item and after the last. It ends one line and begins the next.
    gaps: list[Any] = [
        opening and opening.whitespace_after,
        *(getattr(i.comma, "whitespace_after", None) for i in items[:-1]),
    ]
    gaps.append(closing.whitespace_before if closing else None)
    trailing = isinstance(items[-1].comma, cst.Comma)
    if trailing and isinstance(items[-1].comma.whitespace_after, cst.ParenthesizedWhitespace):
        gaps[-1] = items[-1].comma.whitespace_after
    for at in reversed([at for at, item in enumerate(items) if unwanted(item)]):
        before, after = gaps[at], gaps[at + 1]
        is_broken = [isinstance(gap, cst.ParenthesizedWhitespace) for gap in (before, after)]
        if all(is_broken):
            gap = after.with_changes(
                first_line=before.first_line, empty_lines=[*before.empty_lines, *after.empty_lines]
            )
        else:
            gap = after if is_broken[1] or at == len(items) - 1 else before
        gaps[at : at + 2] = [gap]
        del items[at]
    kept = [
        item.with_changes(comma=cst.Comma(whitespace_after=gap or cst.SimpleWhitespace("")))
        for item, gap in zip(items, gaps[1:], strict=True)
    ]
    if kept:
        kept[-1] = kept[-1].with_changes(comma=cst.Comma() if trailing else cst.MaybeSentinel.DEFAULT)
    elif not is_list:
        return None
    opening = opening and opening.with_changes(whitespace_after=gaps[0])
    closing = closing and closing.with_changes(
        whitespace_before=gaps[-1] if kept else cst.SimpleWhitespace("")
    )
    if is_list:
        return node.with_changes(elements=kept, lbracket=opening, rbracket=closing)
    return node.with_changes(names=kept, lpar=opening, rpar=closing)


def copy_service(
    module: cst.Module, variable: str, new_variable: str, name: str, leaving: Collection[str]
) -> cst.Module | None:
    """Add a copy of a plain `FeatureService(...)`, without the entries that use a `leaving` name."""

    def is_leaving(element: Any) -> bool:
        """Return whether an entry of `features` uses a view that is leaving, by its name or its variable."""
        root = element.value
        if isinstance(root, cst.SimpleString):
            return re.split("[:@]", str(root.evaluated_value))[0] in leaving
        return any(getattr(node, "value", None) in leaving for node in m.findall(root, m.Name()))

    definition = _definition(module, variable)
    call = _call(definition)
    if not call or _callee(call) != "FeatureService" or isinstance(definition, cst.FunctionDef):
        return None
    features, old_name = _argument(call, "features"), _argument(call, "name")
    if not features or not old_name or not isinstance(features.value, cst.List):
        return None
    new: Any = call.deep_replace(features.value, _without_items(features.value, is_leaving))
    new = _with_argument(new, "name", _literal(name, old_name.value))
    copy = cst.SimpleStatementLine(
        [cst.Assign([cst.AssignTarget(cst.Name(new_variable))], new)], [cst.EmptyLine()]
    )
    at = _statement_positions(module, variable)[-1] + 1
    return _spliced(module, at, at, [copy])


def drop_fields(module: cst.Module, variable: str, columns: Collection[str]) -> cst.Module | None:
    """Take these columns out of a `schema` that is written as a list."""

    def is_dropped(element: Any) -> bool:
        name = _argument(element.value, "name") if isinstance(element.value, cst.Call) else None
        return name is not None and getattr(name.value, "evaluated_value", None) in columns

    schema = _argument(call, "schema") if (call := _call(_definition(module, variable))) else None
    if not schema or not isinstance(schema.value, cst.List) or not schema.value.elements:
        return None
    kept = _without_items(schema.value, is_dropped)
    return cst.ensure_type(module.deep_replace(schema.value, kept), cst.Module)


def delete(module: cst.Module, variable: str) -> cst.Module | None:
    """Delete the variable's definition, and the lines that set its attributes."""
    if not _definition(module, variable):
        return None
    for at in reversed(_statement_positions(module, variable)):
        module = _without_statement(module, at)
    return module


def _without_statement(module: cst.Module, at: int) -> cst.Module:
    """Remove a top-level statement and the comment right above it, unless that heads several statements."""
    above = [*module.body[at].leading_lines]
    following = module.body[at + 1 : at + 2]
    below = [*(following[0].leading_lines if following else module.footer)]
    if not following or (below and not below[0].comment):
        while above and above[-1].comment:
            above.pop()
        has_heading = any(line.comment for line in above)
        while above and not above[-1].comment and (has_heading or len(above) <= len(below) or not following):
            above.pop()
        if above and not has_heading:  # The wider of the two gaps stays.
            below = below[next((i for i, line in enumerate(below) if line.comment), len(below)) :]
    if not following:
        return module.with_changes(body=module.body[:at], footer=[*above, *below])
    return _spliced(module, at, at + 2, [following[0].with_changes(leading_lines=[*above, *below])])


def forget(module: cst.Module, variable: str, home: str) -> cst.Module:
    """Take a deleted variable of the module `home` out of top-level imports, lists and `__all__`."""
    for at in reversed(range(len(module.body))):
        statement: Any = module.body[at]
        if not isinstance(statement, cst.SimpleStatementLine) or len(statement.body) > 1:
            continue
        small: Any = statement.body[0]
        value = getattr(small, "value", None)
        if isinstance(small, cst.ImportFrom) and not isinstance(small.names, cst.ImportStar):
            source = module.code_for_node(small.module).rpartition(".")[2] if small.module else ""
            if source != home or not any(_imports(name_node, variable) for name_node in small.names):
                continue
            new = _without_items(small, lambda alias: _imports(alias, variable))
        elif isinstance(value, cst.List):
            entry: Any = m.Name(variable)
            if _defines(statement, "__all__"):
                entry = m.SimpleString(m.MatchRegex(f".{variable}."))
            if not (gone := [element for element in value.elements if m.matches(element.value, entry)]):
                continue
            new = small.with_changes(value=_without_items(value, gone.__contains__))
        else:
            continue
        module = (
            _spliced(module, at, at + 1, [statement.with_changes(body=[new])])
            if new
            else _without_statement(module, at)
        )
    return module


def _imports(alias: cst.ImportAlias, variable: str) -> bool:
    """Return whether an import brings in this variable under its own name."""
    return alias.evaluated_name == variable and not alias.asname
