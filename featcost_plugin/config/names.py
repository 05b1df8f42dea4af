"""Check the names in the settings against the registry."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from featcost_plugin.config import Config
from featcost_plugin.config.document import KeyPath
from featcost_plugin.config.labels import FeastLabels
from featcost_plugin.config.models import AuditSettings, ModelSettings
from featcost_plugin.errors import suggest
from featcost_plugin.registry.catalog import Catalog, inputs_from_refs

Mistakes = Iterator[tuple[KeyPath, str]]
_LEFTOVER = "If it was removed, delete this entry; if it is new, run `feast apply`."


def unknown_names(config: Config, catalog: Catalog) -> Mistakes:
    """Yield the place and the problem of each name in the settings that the registry lacks."""
    for name, model in config.models.items():
        for place, problem in _model_mistakes(model, catalog):
            yield ("models", name, *place), problem
    for name, view in config.views.items():
        if name in catalog.views:
            yield from _unknown(("views", name, "reads"), "data source", view.reads, catalog.sources)
        elif view.exempt or any(
            _is_misspelling(name, other) for other in catalog.views.keys() - config.views.keys()
        ):
            for place, problem in _unknown(("views", name), "view", name, catalog.views):
                yield place, f"{problem} {_LEFTOVER}"
    consumers = {consumer.name for consumer in catalog.consumers}
    for position, name in enumerate(config.ignore_consumers):
        if not is_path(name):
            yield from _unknown(("ignore_consumers", position), "consumer", name, consumers)


def is_path(name: str) -> bool:
    """Return whether an entry of `ignore_consumers` is a file, `file:line`, `folder/` or glob, not a name."""
    return bool(re.search(r"[/\\*]|\.[A-Za-z]+(:\d+)?$", name))


def leftover_entry_notes(config: Config, catalog: Catalog) -> list[str]:
    """Return a note on each `views:` entry whose view is no longer in the registry."""
    return [
        f"featcost.yaml has an entry for the view '{name}', which the registry lacks. {_LEFTOVER}"
        for name in config.views
        if name not in catalog.views
    ]


def _is_misspelling(name: str, other: str) -> bool:
    """Return whether two names differ in a letter or two. Related views differ in a number or a word."""
    if re.sub(r"[\W_]", "", name.lower()) == re.sub(r"[\W_]", "", other.lower()):
        return True
    words, others = (re.findall(r"[a-z]+|\d+", text.lower()) for text in (name, other))
    return len(words) == len(others) and all(
        word == other or (word.isalpha() and SequenceMatcher(None, word, other).ratio() >= 0.8)
        for word, other in zip(words, others, strict=True)
    )


def _unknown(place: KeyPath, kind: str, name: str | None, known: Iterable[str]) -> Mistakes:
    """Yield a mistake, with a suggestion, if a name is given and is not among the known ones."""
    if name is not None and name not in known:
        yield place, f"the registry has no {kind} '{name}'. {suggest(name, known)}"


def _model_mistakes(model: ModelSettings, catalog: Catalog) -> Mistakes:
    """Yield each service, label source, view and column that a model names and the registry lacks."""
    yield from _unknown(("feature_service",), "feature service", model.feature_service, catalog.services)
    if isinstance(model.labels, FeastLabels):
        datasets = [consumer.name for consumer in catalog.consumers if consumer.kind == "saved dataset"]
        label_views = [view.name for view in catalog.views.values() if view.kind == "label"]
        yield from _unknown(
            ("labels", "saved_dataset"), "saved dataset", model.labels.saved_dataset, datasets
        )
        yield from _unknown(("labels", "label_view"), "label view", model.labels.label_view, label_views)
    for position, ref in enumerate(model.features or []):
        if ":" in ref:
            yield from _ref_mistakes(("features", position), ref, catalog)
        else:
            yield ("features", position), f"'{ref}' names no column. Write it as \"view:column\"."
    yield from unknown_units(model, catalog)


def unknown_units(model: AuditSettings, catalog: Catalog) -> Mistakes:
    """Yield the unknown views and columns in a model's `vouch`, `leave_out`, `families` and the like."""
    for place, ref in _named_refs(model):
        yield from _ref_mistakes(place, ref, catalog)


def _named_refs(model: AuditSettings) -> Iterator[tuple[KeyPath, str]]:
    """Yield the place and the text of each view or `view:column` that a model's audit settings name."""
    for key, refs in (("vouch", model.vouch), ("categorical", model.categorical or [])):
        yield from (((key, at), ref) for at, ref in enumerate(refs) if ref not in (model.inputs or ()))
    for position, ref in enumerate(model.leave_out):
        yield ("leave_out", position), ref
    for position, ref in enumerate(model.search.pinned):
        yield ("search", "pinned", position), ref
    for family, parts in model.families.items():
        for position, part in enumerate(parts):
            for ref in [part] if isinstance(part, str) else part:
                yield ("families", family, position), ref


def _ref_mistakes(place: KeyPath, ref: str, catalog: Catalog) -> Mistakes:
    """Yield a mistake if the registry lacks this `view` or `view:column`."""
    (read,) = inputs_from_refs([ref])
    yield from _unknown(place, "view", read.view, catalog.views)
    # The catalog holds the columns of a view's current version only.
    if ":" in ref and read.view in catalog.views and read.version is None:
        columns = [f"{read.view}:{column}" for column in catalog.views[read.view].columns]
        yield from _unknown(place, "feature", f"{read.view}:{read.columns[0]}", columns)
