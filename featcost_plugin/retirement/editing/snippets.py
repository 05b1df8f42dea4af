"""The code to paste. Every name is quoted, or checked to be an identifier."""

import json
import keyword
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta

from featcost_plugin.registry.catalog import Catalog, Consumer, Input, ServiceSettings


@dataclass(frozen=True)
class Snippet:
    code: str
    place: str = ""
    """A comment or a YAML key that tells a person where to paste it."""

    def __str__(self) -> str:
        """Return the code, below the line that says where it goes if there is one."""
        return f"{self.place}\n{self.code}" if self.place else self.code


class Days(timedelta):
    """A whole number of days, whose `repr` is the code that a definition would hold."""

    def __repr__(self) -> str:
        """Return the Python code for this duration, as it is written into a definition."""
        return f"timedelta(days={self.days})"


def duration(span: timedelta) -> str:
    """Return a duration as `featcost.yaml` takes it, such as `7d`."""
    return f"{span / timedelta(hours=1):g}h" if span.seconds else f"{span.days}d"


def quoted(value: object) -> str:
    """Return a literal that both Python and YAML read as this value."""
    return json.dumps(value, ensure_ascii=False)


def variable_name(name: str) -> str:
    """Return the nearest Python identifier to a name."""
    name = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{name}_" if keyword.iskeyword(name) else name


def assignments(
    view: str, catalog: Catalog, values: Mapping[str, object], stage: str | None = None
) -> Snippet:
    """Return code that sets a view's attributes, which most of Feast's constructors have no argument for.

    `feast apply` skips a view that compares equal, and the comparison leaves out `enabled`. So `stage`
    goes into a tag, which it does compare.
    """
    place, name = catalog.view_variables.get(view), _view_variable(view, catalog)
    where = f"# At the end of {quoted(place.file)}" if place else f"# After the definition of {quoted(view)}"
    lines = []
    if view in catalog.views and catalog.views[view].pinned:
        lines.append(f'{name}.version = "latest"  # A pinned view cannot be changed.')
    lines += [f"{name}.{attribute} = {value!r}" for attribute, value in values.items()]
    if stage:
        tags = f'{{**{name}.tags, "retiring": {quoted(stage)}}}'
        lines.append(f"{name}.tags = {tags}  # Or apply may see no change.")
    return Snippet("\n".join(lines), where)


def without_columns(view: str, catalog: Catalog, columns: Collection[str]) -> Snippet:
    """Return code that drops columns from a view's list in place, since the view's projection shares it."""
    name, dropped = _view_variable(view, catalog), quoted([*columns])
    line = f"{name}.features[:] = [field for field in {name}.features if field.name not in {dropped}]"
    unpinning = assignments(view, catalog, {})
    return Snippet(f"{unpinning.code}\n{line}".lstrip(), unpinning.place)


def _view_variable(view: str, catalog: Catalog) -> str:
    """Return the variable that holds a view, or else one made up from the view's name."""
    place = catalog.view_variables.get(view)
    return place.name if place and place.name.isidentifier() else variable_name(view)


def service_definition(
    name: str, inputs: Collection[Input], catalog: Catalog, old: Consumer, by_name: bool, variable: str
) -> Snippet:
    """Return code that defines a service with the settings of the `old` one, for the same file.

    It refers to views by their variables where it can, since Feast before 0.67 skips a name in silence.
    """
    settings, place = old.settings, catalog.service_variables.get(old.name)
    used = [
        read
        for read in inputs
        if read.alias or read.key_map or (not by_name and _has_variable(read, catalog))
    ]
    entries = [entry for read in inputs for entry in _entries(read, catalog, read in used)]
    features = "".join(f"        {entry},\n" for entry in entries)
    arguments = {"name": quoted(name), "features": f"[\n{features}    ]", **dict(_arguments(settings))}
    lines = []
    for view in sorted({read.view for read in used}):
        if place and (there := catalog.view_variables.get(view)) and there.file != place.file:
            lines.append(_import(f"{there.file.removesuffix('.py').replace('/', '.')}.{there.name}"))
    if settings.logging:
        lines += map(_import, ["feast.feature_logging.LoggingConfig", settings.logging.destination])
    body = "".join(f"    {key}={value},\n" for key, value in arguments.items())
    code = "\n".join([*lines, f"{variable} = FeatureService(\n{body})"])
    return Snippet(code, f"# At the end of {quoted(place.file)}" if place else "")


def _import(path: str) -> str:
    """Return the import of a dotted name, or a comment that asks for it if that is not valid Python."""
    module, _, name = path.rpartition(".")
    if all(part.isidentifier() for part in path.split(".")):
        return f"from {module} import {name}"
    return f"# Import {quoted(name)} from {quoted(module)}"


def _arguments(settings: ServiceSettings) -> Iterator[tuple[str, str]]:
    """Yield the name and the code of each `FeatureService` argument that these settings need."""
    for key, value in asdict(settings).items():
        if value and key != "logging":
            yield key, "True" if value is True else quoted(value)
    if log := settings.logging:
        given = ", ".join(f"{key}={value!r}" for key, value in log.arguments.items())
        destination = f"{log.destination.rpartition('.')[2]}({given})"
        yield "logging_config", f"LoggingConfig({destination}, sample_rate={log.sample_rate})"


def _has_variable(read: Input, catalog: Catalog) -> bool:
    """Return whether a view has a variable that can be imported, and holds the version that is read."""
    place, view = catalog.view_variables.get(read.view), catalog.views.get(read.view)
    if not place or not view or view.pinned or read.version is not None:
        return False
    return all(part.isidentifier() for part in [*place.file.removesuffix(".py").split("/"), place.name])


def _entries(read: Input, catalog: Catalog, by_variable: bool) -> list[str]:
    """Return the code that lists one view's features in a service, as a variable or as text references."""
    view = catalog.views.get(read.view)
    is_whole = view is not None and list(read.columns) == list(view.columns)
    if not by_variable:
        ref = read.view if read.version is None else f"{read.view}@v{read.version}"
        if is_whole and read.version is None:
            return [quoted(ref)]
        return [quoted(f"{ref}:{column}") for column in read.columns]
    code = _view_variable(read.view, catalog)
    if read.alias:
        code += f".with_name({quoted(read.alias)})"
    if read.key_map:
        code += f".with_join_key_map({quoted(dict(read.key_map))})"
    return [code if is_whole else f"{code}[{quoted(read.columns)}]"]
