"""Trace a model's own column names, such as `ctr` or `clicks__ctr`, to the columns of feature views."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from featcost_plugin.changes import FeatureRef
from featcost_plugin.registry.catalog import Catalog, Input

Matches = dict[str, list[Input]]
"""For each name, the columns that it may stand for, as inputs of one column each."""


def normalised(name: str) -> str:
    """Normalise a column's name for comparison, since LightGBM replaces spaces and warehouses fold case."""
    return name.replace(" ", "_").casefold()


def single_columns(inputs: Iterable[Input]) -> list[Input]:
    """Split inputs into one for each column, in order."""
    return [replace(read, columns=(column,)) for read in inputs for column in read.columns]


def merged(inputs: Iterable[Input]) -> tuple[Input, ...]:
    """Join the inputs that read one view in the same way."""
    joined: dict[tuple[str, str, int], Input] = {}
    for read in inputs:
        key = read.view, read.alias or "", -1 if read.version is None else read.version
        earlier = joined[key].columns if key in joined else ()
        joined[key] = replace(read, columns=tuple(dict.fromkeys([*earlier, *read.columns])))
    return tuple(joined[key] for key in sorted(joined))


def _spellings(read: Input) -> Iterator[str]:
    """Yield each name that a model may have for one column: bare, `view:column` and `view__column`."""
    (column,), view = read.columns, read.alias or read.view
    yield column
    for name in [view] if read.version is None else [view, f"{view}@v{read.version}"]:
        yield from (f"{name}:{column}", f"{name}__{column}")


def _by_spelling(inputs: Iterable[Input]) -> Matches:
    """Map each normalised name that a model may use to the view columns that it can stand for."""
    matches: Matches = {}
    for read in single_columns(inputs):
        for spelling in _spellings(read):
            matches.setdefault(normalised(spelling), []).append(read)
    return matches


def entity_columns(catalog: Catalog) -> set[str]:
    """Return the join keys and the request data of all views, which a model gets from its label rows."""
    renamed = (key for reader in catalog.consumers for read in reader.inputs for key in read.key_map.values())
    return {
        *renamed,
        *(name for view in catalog.views.values() for name in (*view.keys, *view.request_columns)),
    }


def features_of(matches: Matches) -> set[FeatureRef]:
    """Return every view column that some name may stand for."""
    return {read.features[0] for candidates in matches.values() for read in candidates}


def match_columns(
    names: Sequence[str], declared: Iterable[Input], catalog: Catalog, label_columns: Collection[str] = ()
) -> Matches:
    """Return the view columns that each name may stand for: none for a label column, several if in doubt.

    A name is looked for among the `declared` inputs first, and then in every view.
    """
    among_declared = _by_spelling(declared)
    anywhere = _by_spelling(Input(view.name, tuple(view.columns)) for view in catalog.views.values())
    from_labels, from_request = (
        set(map(normalised, label_columns)),
        set(map(normalised, entity_columns(catalog))),
    )

    def candidates(name: str) -> list[Input]:
        if name in from_labels:
            return []
        return among_declared.get(name) or ([] if name in from_request else anywhere.get(name, []))

    return {name: candidates(normalised(name)) for name in names}
