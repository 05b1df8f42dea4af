"""Work out the strings and lists that Python code builds, from its syntax tree. Nothing is run."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.usage.code.listing import LISTINGS, Listed, Projection, is_true, listed_views
from featcost_plugin.usage.code.strings import GAP, UNKNOWN, Strings, Text
from featcost_plugin.usage.code.text import RETRIEVAL
from featcost_plugin.usage.code.values import Pairs, SeenValues, Value, items_of, texts_in

_MOST_STEPS = 2_000_000
_DEFINES = re.compile(
    r"\w*(FeatureView|Source)|FeatureService|LabelView|Field|Entity|(?!get_)\w+_feature_view"
)
_GETS_VIEW = re.compile(r"get_\w*(feature|label)_view")
_READS_NOTHING = re.compile(r"materialize\w*|write_to_\w+_store\w*|push(_async)?")
_METADATA = {"description", "owner", "tags", "ttl", "udf"}  # To look these up is not to read a view.
_ONLY_SHOWS = {"print", "pprint", "len", "type", "isinstance", "debug", "info", "warning", "echo"}
_WHOLE = re.compile(rf"(?<![\w@{GAP}])[\w@]++:\w++(?!{GAP})")
_FIELD = re.compile(r"\{(\w*)\}|%[sd]")


class TooMuchWork(Exception):
    """The code builds more than any list of features needs."""


UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError, TooMuchWork)


class Evaluator:
    """Follows assignments, loops and string building through one file, or the cells of one notebook."""

    def __init__(self, catalog: Catalog, is_definitions: bool, imported: Callable[[str], Value]) -> None:
        """`imported` gives the value of a dotted name in another module."""
        self.catalog, self._is_definitions, self._imported = catalog, is_definitions, imported
        self._views = {variable.name: view for view, variable in catalog.view_variables.items()}
        self._services = {variable.name: name for name, variable in catalog.service_variables.items()}
        self._retrieves_unknown = False  # Whether it asks Feast for features that cannot be worked out.
        self._imports: dict[str, str] = {}
        self.variables: dict[str, Value] = {}
        self._seen = SeenValues()
        self._lines: Sequence[int] = ()
        self._steps = 0

    def read(self, source: str, lines: Sequence[int]) -> None:
        """Work through this code. `lines` gives the file's line for each line of the source."""
        self._lines = lines
        with warnings.catch_warnings(action="ignore"):
            self._run(ast.parse(source).body)

    def strings(self) -> list[Strings]:
        """Return the strings and lists that the code holds or builds."""
        return [self._with_listed_views(strings) for strings in self._seen]

    def _with_listed_views(self, strings: Strings) -> Strings:
        """Return the strings, keeping a `list_*` call's views only where the code may go on to read them."""
        items = [item for item in strings.items if strings.is_used or not isinstance(item, Listed)]
        if self._retrieves_unknown:
            items = [Text(f"{item}:{GAP}", item.line) if isinstance(item, Listed) else item for item in items]
        return replace(strings, items=tuple(items))

    def _spend(self, steps: int) -> None:
        """Count work, and raise `TooMuchWork` for code that builds too much."""
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooMuchWork

    def _run(self, statements: Iterable[ast.AST]) -> bool:
        """Work through statements, and return whether they surely end in `continue`."""
        for node in statements:
            self._spend(1)
            match node:
                case ast.Expr(ast.Constant()):  # A docstring.
                    pass
                case ast.Continue():
                    return True
                case ast.Import(names):
                    self._imports |= {alias.asname or alias.name: alias.name for alias in names}
                case ast.ImportFrom(module, names, level):
                    package = "." * level + (f"{module}." if module else "")
                    for alias in names:
                        self._imports[alias.asname or alias.name] = package + alias.name
                        self.variables.pop(alias.asname or alias.name, None)
                        if service := self._services.get(alias.name):
                            self._seen.note(self._text(service, node))
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, ast.Add(), value):
                    self._extend(target, self._value(value), node)
                case ast.Expr(ast.Call(ast.Attribute(target, "extend"), [value])):
                    self._extend(target, items_of(self._value(value)), node)
                case ast.Expr(ast.Call(ast.Attribute(target, "append" | "add" | "insert"), [*_, value])):
                    self._extend(target, (self._value(value),), node)
                case ast.Expr(ast.Call(ast.Attribute(target, "remove" | "pop"))) | ast.Delete(
                    [ast.Subscript(target)]
                ):
                    self._extend(target, (UNKNOWN,), node)
                case ast.Expr(value) | ast.Assert(value):
                    self._seen.note_shown(self._value(value))
                case ast.For(target, source, body, orelse):
                    for _ in self._iterations(target, source):
                        self._run(body)
                    self._run(orelse)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._function(node)
                case ast.If(test, body, orelse) if (is_met := self._is_true(test)) is not None:
                    if self._run(body if is_met else orelse):
                        return True
                case ast.If(test, body, orelse):
                    self._seen.note_shown(self._value(test))
                    self._branch(body)
                    self._branch(orelse)
                case ast.ExceptHandler(body=body) | ast.match_case(body=body) | ast.While(body=body):
                    self._branch(body)
                case ast.expr():
                    self._seen.note(self._value(node))
                case _:
                    self._run(ast.iter_child_nodes(node))
        return False

    def _is_true(self, test: ast.expr) -> bool | None:
        """Return whether a condition on a view from the registry is met, or None if that is not known."""
        names = (node.id for node in ast.walk(test) if isinstance(node, ast.Name))
        is_on_view = any(isinstance(self.variables.get(name), Listed) for name in names)
        return is_true(test, self._value) if is_on_view else None

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """Work through a function's body with its parameters unknown."""
        self._run([*node.decorator_list, node.args])
        outer = self.variables
        parameters = (part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg))
        self.variables = outer | dict.fromkeys(parameters, UNKNOWN)
        self._run(node.body)
        self.variables = outer

    def _branch(self, body: list[ast.stmt]) -> None:
        """Run a branch. A variable that it changes may have either value afterwards, so both are noted."""
        before = dict(self.variables)
        self._run(body)
        for name, old in before.items():
            if (new := self.variables.get(name, UNKNOWN)) is not old:
                self._seen.note(old)
                self._seen.note(new)
                self.variables[name] = UNKNOWN

    def _assign(self, target: ast.expr, value: Value) -> None:
        """Bind a value to a target, and remember it under the variable's name."""
        self._bind(target, value)
        self._seen.note(value, _variable(target), is_used=not isinstance(target, ast.Name))

    def _bind(self, target: ast.expr, value: Value) -> None:
        """Set the variables of a target, unpacking a tuple where it fits."""
        if isinstance(target, ast.Tuple | ast.List):
            fits = type(value) is tuple and len(value) == len(target.elts)
            for position, element in enumerate(target.elts):
                self._bind(element, items_of(value)[position] if fits else UNKNOWN)
        elif name := _variable(target):
            self.variables[name] = value

    def _extend(self, target: ast.expr, more: Value, node: ast.stmt) -> None:
        """Add to the list or string that a variable holds."""
        old = self._value(target)
        self._seen.forget(old)
        self._assign(target, self._sum(old, more, node))

    def _iterations(self, target: ast.expr, source: ast.expr) -> Iterator[None]:
        """Bind a loop's variable to each item in turn."""
        value = self._value(source)
        self._seen.note(value, is_used=False)
        for item in items_of(value) or (UNKNOWN,):
            self._bind(target, item)
            yield

    def _text(self, text: str, node: ast.expr | ast.stmt) -> Text:
        """Return a string marked with the file's line of this node, and count its length as work."""
        self._spend(len(text) // 2)
        return Text(text, self._lines[node.lineno - 1])

    def _placed(self, value: Value, node: ast.expr) -> Value:
        """Return a value imported from another module, with its strings marked with this node's line."""
        self._spend(1)
        if isinstance(value, Text):
            return value if value == GAP or isinstance(value, Listed) else self._text(value, node)
        return type(value)(self._placed(item, node) for item in value)

    def _joined(self, parts: Sequence[Value], node: ast.expr | ast.stmt) -> Text:
        """Concatenate values into one string, as the code would.

        A part that is a whole `view:column` is noted by itself, so as not to count twice.
        """
        texts = [self._string(part) for part in parts]
        whole = set(_WHOLE.findall("".join(texts)))
        for part in parts:
            if part in whole:
                self._seen.note(part)
        return self._text("".join(" " if text in whole else text for text in texts), node)

    def _sum(self, left: Value, right: Value, node: ast.expr | ast.stmt) -> Value:
        """Return what `+` gives for two strings or two lists."""
        if isinstance(left, Text) and isinstance(right, Text):
            return self._joined([left, right], node)
        self._spend((len(left) + len(right)) // 10)
        return (*items_of(left), *items_of(right))

    def _value(self, node: ast.expr) -> Value:
        """Work out what an expression may evaluate to, without running it."""
        self._spend(1)
        match node:
            case ast.Constant(str() | int() as constant):
                return self._text(str(constant), node)
            case ast.Constant(bytes() as constant):
                return self._text(constant.decode("utf-8", "replace"), node)
            case ast.Attribute(ast.Name(name), attribute) if isinstance(
                listed := self.variables.get(name), Listed
            ):
                return listed.attribute(attribute)
            case ast.Attribute(owner, "feature_view_projections"):
                self._seen.note(self._value(owner))
                return (Projection(""),)
            case ast.Attribute(ast.Name(name), "name") | ast.Call(
                ast.Attribute(ast.Name(name), "name_to_use")
            ) if isinstance(projection := self.variables.get(name), Projection):
                return projection
            case ast.Attribute(ast.Call(ast.Attribute(attr=method)), attribute) if (
                attribute in _METADATA and _GETS_VIEW.fullmatch(method)
            ):
                return UNKNOWN
            case ast.UnaryOp(ast.Not(), operand):
                self._seen.note_shown(self._value(operand))
                return UNKNOWN
            case ast.Compare(left, _, others):
                for side in [left, *others]:
                    self._seen.note_shown(self._value(side))
                return UNKNOWN
            case ast.Name(name) if name in self._imports and name not in self.variables:
                return self.variables.setdefault(
                    name, self._placed(self._imported(self._imports[name]), node)
                )
            case ast.Name() | ast.Attribute(ast.Name("self" | "cls")):
                return self.variables.get(_variable(node), UNKNOWN)
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), "name") if view := self._views.get(
                self._imports.get(name, name).rpartition(".")[2]
            ):
                return self._text(view, node)
            case ast.Attribute(ast.Name(module), name) if (
                module in self._imports and module not in self.variables
            ):
                if service := self._services.get(name):
                    return self._text(service, node)
                return self._placed(self._imported(f"{self._imports[module]}.{name}"), node)
            case ast.JoinedStr([only]):
                return self._value(only)
            case ast.JoinedStr(parts):
                return self._joined([self._value(part) for part in parts], node)
            case ast.FormattedValue(value, -1, None):
                return self._value(value)
            case ast.BinOp(left, ast.Add(), right):
                return self._sum(self._value(left), self._value(right), node)
            case ast.BinOp(ast.Constant(str() as template), ast.Mod(), right):
                fill = self._value(right)
                return self._filled(template, [fill] if isinstance(fill, Text) else fill, {}, node)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return tuple(value for item in items for value in self._unpacked(item))
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return Pairs(
                    (self._value(key) if key else UNKNOWN, self._value(value)) for key, value in pairs
                )
            case ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops):
                outer, self.variables = self.variables, dict(self.variables)
                built = tuple(self._comprehension(item, loops))
                self.variables = outer
                return built
            case ast.DictComp(key, value, loops):
                return self._value(ast.ListComp(ast.Tuple([key, value]), loops))
            case ast.Subscript(whole, ast.Slice()) if isinstance(sliced := self._value(whole), tuple):
                return (*sliced, UNKNOWN)  # Some of them.
            case ast.Call():
                return self._call(node)
        self._run(ast.iter_child_nodes(node))
        return UNKNOWN

    def _unpacked(self, node: ast.expr) -> tuple[Value, ...]:
        """Return the values that an item of a list adds: its own, or all those of a `*starred` one."""
        return items_of(self._value(node.value)) if isinstance(node, ast.Starred) else (self._value(node),)

    def _comprehension(self, item: ast.expr, loops: Sequence[ast.comprehension]) -> Iterator[Value]:
        """Yield the items that a comprehension may give, and an unknown one if a condition is undecided."""
        if not loops:
            yield self._value(item)
            return
        is_unsure = False
        for _ in self._iterations(loops[0].target, loops[0].iter):
            are_met = [self._is_true(test) for test in loops[0].ifs]
            is_unsure |= None in are_met
            if False not in are_met:
                yield from self._comprehension(item, loops[1:])
        if is_unsure:
            yield UNKNOWN

    def _call(self, node: ast.Call) -> Value:
        """Work out what a call may return, where it lists views or builds text or a collection."""
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if self._is_definitions and _DEFINES.fullmatch(name):
            for used in ast.walk(node):
                if isinstance(used, ast.Name):
                    self._seen.forget(self.variables.get(used.id, UNKNOWN))
            return UNKNOWN
        owner: Value = UNKNOWN
        if not isinstance(node.func, ast.Name):
            owner = self._value(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        given = [self._value(argument) for argument in node.args]
        named = {keyword.arg or "": self._value(keyword.value) for keyword in node.keywords}
        if name in LISTINGS:
            tags = named.get("tags")
            wanted = [tuple(texts_in(pair)) for pair in tags] if isinstance(tags, Pairs) else []
            return listed_views(self.catalog, name, wanted, self._lines[node.lineno - 1])
        match name, owner, given:
            case "format", Text(), _ if owner != GAP:
                return self._filled(owner, given, named, node)
            case "join", Text(), [tuple() as parts]:
                return self._text(owner.join(map(self._string, parts)), node)
            case "join", ":", [_]:
                return self._text(f"{GAP}:{GAP}", node)
            case "replace", Text(), [Text() as old, ":"] if old in owner and old != GAP:
                return self._text(owner.replace(old, ":"), node)
            case "items", Pairs(), []:
                return tuple(owner)
            case "keys" | "values", Pairs(), []:
                return tuple(items_of(pair)[name == "values"] for pair in owner)
            case "list" | "tuple" | "set" | "sorted", _, [tuple() as items]:
                return items_of(items)
            case "get_feature_service", _, _:  # It is a reader already, whichever it is.
                self._seen.note((*given, *named.values()))
                return self._text("", node)
            case "str", _, [Text() as text]:
                return text
        if _GETS_VIEW.fullmatch(name):
            view = next(iter([*given, *named.values()]), UNKNOWN)
            self._seen.note((self._text(f"{self._string(view)}:{GAP}", node),))
        elif name == "FeatureService":  # To define a service is not to use it.
            if (given.pop(0) if given else named.pop("name", UNKNOWN)) not in self.catalog.services:
                self._note_unregistered_service(node)
        elif re.match(RETRIEVAL, name):
            features = [named["features"]] if "features" in named else given
            self._retrieves_unknown |= any(GAP in text for value in features for text in texts_in(value))
        elif (_READS_NOTHING.fullmatch(name) or name in _ONLY_SHOWS) and not _may_hold_references(
            (*given, *named.values())
        ):
            return UNKNOWN
        for keyword, value in [("", owner), *(("", value) for value in given), *named.items()]:
            if name in _ONLY_SHOWS or (value is owner and isinstance(owner, Listed) and not owner.view):
                self._seen.note_shown(value)
            else:
                self._seen.note(value, keyword)
        return UNKNOWN

    def _note_unregistered_service(self, node: ast.Call) -> None:
        """Note the views of a service that the code makes for itself, which the registry does not show."""
        self._retrieves_unknown = True
        for part in ast.walk(node):
            name = getattr(part, "id", None) or getattr(part, "attr", "")
            if view := self._views.get(self._imports.get(name, name).rpartition(".")[2]):
                self._seen.note((self._text(f"{view}:{GAP}", node),))

    def _filled(
        self, template: str, given: Iterable[Value], named: Mapping[str, Value], node: ast.expr
    ) -> Text:
        """Fill in the fields of a template, as `format` and `%` do."""
        in_order = iter(given)
        fields = {**{str(position): value for position, value in enumerate(given)}, **named}

        def fill(field: re.Match[str]) -> str:
            return self._string(fields.get(field[1], UNKNOWN) if field[1] else next(in_order, UNKNOWN))

        return self._text(_FIELD.sub(fill, template), node)

    def _string(self, value: Value) -> str:
        """Return a value as a part of a longer string: text as it is, and a list as an unknown gap."""
        if isinstance(value, Text):
            return value
        self._seen.note_shown(value)
        return GAP


def _may_hold_references(value: Value) -> bool:
    """Return whether any string in a value has the shape of a reference."""
    return any(re.search(r"\S(:|__)\S", text) for text in texts_in(value))


def _variable(node: ast.expr) -> str:
    """Return the name of a variable or of an attribute of `self`, and nothing for anything else."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name):
            return name
    return ""
