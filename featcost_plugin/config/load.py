"""Read settings, and say where they are wrong."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from featcost_plugin.config import Config
from featcost_plugin.config.base import Settings, UnknownKey
from featcost_plugin.config.document import Document, KeyPath, read_document
from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.names import unknown_names
from featcost_plugin.errors import Failures, FeatcostError
from featcost_plugin.registry.catalog import Catalog, Consumer

S = TypeVar("S", bound=Settings)

CONFIG_FILE = "featcost.yaml"
MISTAKES_SHOWN = 10
_WHAT_IT_READS = ("model", "feature_service", "features", "features_from", "inputs")

_WORDING = {
    "missing": "this is missing. Fill it in",
    "dict_type": "expected `key: value` entries here, with a space after each colon",
    "bool_parsing": "expected true or false",
    "int_parsing": "expected a whole number",
    "float_parsing": "expected a plain number, with no unit or currency sign",
    "date_from_datetime_parsing": "expected a date, such as 2027-06-30",
    "list_type": "expected a list, such as [a, b]",
    "string_type": "expected text. Put it in quotes, with no space after the colon of a view:column",
}


class SettingsError(FeatcostError):
    """Mistakes in the settings, each with its place."""

    def __init__(self, document: Document, mistakes: Iterable[tuple[KeyPath, str]]) -> None:
        self.mistakes = sorted(mistakes, key=lambda mistake: document.line(mistake[0]))
        lines = [document.mistake(*mistake) for mistake in self.mistakes]
        more = [f"And {len(lines) - MISTAKES_SHOWN} more."] if len(lines) > MISTAKES_SHOWN else []
        super().__init__("\n".join(lines[:MISTAKES_SHOWN] + more))


def parse(kind: type[S], values: Mapping[str, Any]) -> S:
    """Validate keyword arguments as settings of this kind."""
    return _validate(kind, Document(dict(values)))


def load_config(repo: Path, catalog: Catalog | None = None, failures: Failures | None = None) -> Config:
    """Load the repo's `featcost.yaml`, or the defaults if it has none. A catalog checks its names.

    A model whose `labels` and `target` are both blank, as `featcost init` leaves them, is left out. With
    `failures`, so is each wrong setting, whose mistake is kept there.
    """
    document = _read(repo)
    if drafts := _drafts(document):
        models = {name: model for name, model in document.values["models"].items() if name not in drafts}
        document = replace(document, values={**document.values, "models": models})
    return _validate_config(document, catalog) if failures is None else _usable(document, catalog, failures)


def _usable(document: Document, catalog: Catalog | None, failures: Failures) -> Config:
    """Take the wrong settings out until the rest is valid, and keep their mistakes in `failures`."""
    removed: list[KeyPath] = []
    while True:
        try:
            return _validate_config(document, catalog)
        except SettingsError as error:
            values = document.values
            for place, problem in error.mistakes:
                setting = tuple(takewhile(lambda step: isinstance(step, str), place))
                # Without `pricing`, or a key that may be it misspelt, scans would run with no cap.
                if not setting or setting[0] not in Config.model_fields.keys() - {"pricing"}:
                    raise
                if not any(gone[: len(place)] == place for gone in removed):  # Or the removal caused it.
                    failures.append(document.mistake(place, problem))
                values = _without(values, setting)
            removed += [place for place, _ in error.mistakes]
            if values == document.values:
                raise
            document = replace(document, values=values)


def _without(values: Any, place: KeyPath) -> Any:
    """Return the values without the entry at this place or, if it is missing, the entry that lacks it."""
    key, *inner = place
    if inner and isinstance(values.get(key), dict) and inner[0] in values[key]:
        return {**values, key: _without(values[key], tuple(inner))}
    return {name: value for name, value in values.items() if name != key}


def _validate_config(document: Document, catalog: Catalog | None) -> Config:
    """Validate `featcost.yaml`, and raise for wrong settings or for names that the catalog lacks."""
    config = _validate(Config, document)
    if catalog and (mistakes := list(unknown_names(config, catalog))):
        raise SettingsError(document, mistakes)
    return config


def draft_models(repo: Path, config: Config, catalog: Catalog) -> dict[str, ModelSettings]:
    """Return the models without labels that have a list or a file of their own, with dummy labels.

    What they read is checked like any model's, since a mistyped feature would protect nothing.
    """
    document = _read(repo)
    reading = {
        name: {"labels": name, "target": "?", **{key: model.get(key) for key in _WHAT_IT_READS}}
        for name, model in _drafts(document).items()
        if name not in config.models and any(map(model.get, ("features", "features_from", "model")))
    }
    return _validate_config(replace(document, values={"models": reading}), catalog).models


def unlabelled_models(repo: Path, config: Config, catalog: Catalog) -> list[Consumer]:
    """Return the models that `load_config` left out for lack of labels. They still block their views."""
    drafts = {name: model for name, model in _drafts(_read(repo)).items() if name not in config.models}
    models = draft_models(repo, config, catalog)
    inputs = {name: model.reader(name, catalog).inputs for name, model in models.items()}
    # A service that no model audits blocks its views already. One that another model audits does not.
    audited = [model.feature_service for model in config.models.values() if model.feature_service]
    for name, model in drafts.items():
        if (service := model.get("feature_service")) in audited and service != name:
            inputs[name] = catalog.services[service].inputs
    return [Consumer("model", name, reads) for name, reads in inputs.items()]


def no_models_error(repo: Path) -> FeatcostError:
    """Return the error for an audit of a repo whose settings have no model with labels."""
    document = _read(repo)
    if drafts := _drafts(document):
        lines = [f"{name} (line {document.line(('models', name, 'labels'))})" for name in drafts]
        return FeatcostError(
            f"No model in {CONFIG_FILE} has labels yet. Fill in `labels` and `target` for at least one of: "
            f"{', '.join(lines[:MISTAKES_SHOWN])}{', ...' if lines[MISTAKES_SHOWN:] else '.'}"
        )
    if not document.file:
        return FeatcostError(f"An audit needs a model, and there is no {CONFIG_FILE}. Run `featcost init`.")
    return FeatcostError(
        f"{CONFIG_FILE} has no model to audit. "
        "Add one under `models`, with `feature_service` (or `features`), `labels` and `target`."
    )


def _read(repo: Path) -> Document:
    """Read the repo's `featcost.yaml`, or return an empty document if it has none.

    Raises if the file is named `featcost.yml`.
    """
    path = repo / CONFIG_FILE
    if path.exists():
        return read_document(path)
    if path.with_suffix(".yml").exists():
        raise FeatcostError(f"Settings are read from {CONFIG_FILE}. Rename featcost.yml to that.")
    return Document(None)


def _drafts(document: Document) -> dict[str, dict[str, Any]]:
    """Return the models whose `labels` and `target` are both blank."""
    models = document.values.get("models") if isinstance(document.values, dict) else None
    return {
        name: model
        for name, model in (models.items() if isinstance(models, dict) else ())
        if isinstance(model, dict) and all(model.get(key, "") is None for key in ("labels", "target"))
    }


def _validate(kind: type[S], document: Document) -> S:
    """Validate a document as settings of this kind, and raise with one mistake for each wrong place."""
    try:
        return kind.model_validate(document.values)
    except ValidationError as failure:
        # A value that fits no member of a union gives an error for each member. Keep one for each place:
        # our own if there is one, or else the first. Then keep only the innermost places.
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "value_error")
        problems = dict(_explain(error, document.values) for error in reversed(errors))
        outer = {place[:length] for place in problems for length in range(len(place))}
        raise SettingsError(
            document, [mistake for mistake in reversed(problems.items()) if mistake[0] not in outer]
        ) from None


def _explain(error: ErrorDetails, values: Any) -> tuple[KeyPath, str]:
    """Turn one of pydantic's errors into the place that the user wrote, and a problem in plain words."""
    place: KeyPath = ()
    for step in error["loc"]:  # Among the steps are the names of union members, which the user never wrote.
        written = range(len(values)) if type(values) is list else values
        if isinstance(written, dict | range) and step in written:
            place, values = (*place, step), values[step]
    if error["type"] == "missing" and place[-1:] != error["loc"][-1:]:
        place = (*place, error["loc"][-1])
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, UnknownKey):
        place = (*place, raised.key)
    if error["type"] == "value_error":
        return place, str(raised)
    if error["type"] == "list_type" and re.fullmatch(r"[\w, -]{1,60}", str(values)):
        return place, f"expected a list, such as [{values}]"
    if error["type"] == "string_type" and isinstance(values, list):
        return place, "expected one value, not a list"
    return place, _WORDING.get(error["type"], error["msg"].replace("Input should", "this should"))
