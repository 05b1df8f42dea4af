"""What differs between the inputs of two runs."""

from collections.abc import Iterator
from math import isclose

from featcost_plugin import phrases
from featcost_plugin.result import Report
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.lifecycle import Cause
from featcost_plugin.wording.losses import Scale


def causes(then: Report, now: Report) -> list[Cause]:
    """Return what the later run was given that the earlier one was not."""
    old, new = then.fingerprints, now.fingerprints
    upgraded = old.release != new.release or (then.overrides is None and now.overrides is not None)
    margins = " ".join(_margins(then, now))
    models = " ".join(_models(then, now))
    settings = "The settings changed." * bool(margins) if upgraded else _settings(then, now)
    registry = not upgraded and old.registry != new.registry
    # Other settings or definitions make other training data of the same sources.
    explained = bool(upgraded or old.settings != new.settings or registry or models)
    data = _labels(then, now) or ("" if explained else _values(then, now))
    descriptions = {
        "version": upgraded and "The last run was made by another version of featcost.",
        "settings": settings and f"{settings} {margins}".strip(),
        "model": models,
        "registry": registry and "The registry changed: a view or a reader is defined differently.",
        "data": data and f"The data changed: {data}.",
        "bill": _bill(then, now, explained or bool(data)),
    }
    return [Cause(kind=kind, text=line) for kind, line in descriptions.items() if line]


def _models(then: Report, now: Report) -> Iterator[str]:
    """Describe the models that have moved to another service, or read other features."""
    before = {model.name: model for model in then.models}
    advised = {
        name
        for confirmation in (then.retirement, then.column_advice)
        if confirmation
        for name in (*confirmation.views, *confirmation.columns)
    }
    for model in now.models:
        old = before.get(model.name, model)
        if not old.views or not model.views:  # A model that could not be audited lists none.
            continue
        lost, gained = _only_in(old, model), _only_in(model, old)
        movements = {
            f"is now on {model.feature_service or 'a list'}": model.feature_service != old.feature_service,
            f"no longer reads {phrases.listing(lost)}": lost,
            f"now reads {phrases.listing(gained)}": gained,
        }
        if moves := [move for move, applies in movements.items() if applies]:
            as_planned = bool(lost) and not gained and advised.issuperset(lost)
            yield f"The model {model.name} {phrases.listing(moves)}{', as the plan asked' * as_planned}."


def _only_in(model: ModelResult, other: ModelResult) -> list[str]:
    """Return the views that only `model` reads, and such columns of the views that both read."""
    shared = {feature for feature in model.features if other.columns and feature.view in other.views}
    return sorted({*model.views} - {*other.views}) + sorted(map(str, shared - other.features))


def _settings(then: Report, now: Report) -> str:
    """Name the settings that changed, apart from a model's move and a removed view's entry."""
    old, new = then.fingerprints, now.fingerprints
    if old.settings == new.settings:
        return ""
    if not old.each_setting or not new.each_setting:
        return "The settings changed."
    explained = {f"views.{view.name}" for view in then.views} - {f"views.{view.name}" for view in now.views}
    stayed = {model.name for model in then.models} & {model.name for model in now.models}
    explained |= {f"models.{name}.{key}" for name in stayed for key in ("feature_service", "features")}
    places = sorted({place for place, _ in old.each_setting.items() ^ new.each_setting.items()} - explained)
    return f"The settings changed: {phrases.listing([f'`{place}`' for place in places], 4)}." * bool(places)


def _margins(then: Report, now: Report) -> Iterator[str]:
    """Describe the margins whose setting changed. As a share of the lift, one also moves with the labels."""
    old, new = then.fingerprints, now.fingerprints
    before = {model.name: model for model in then.models if model.margin}
    for model in now.models if old.settings != new.settings else []:
        key, was = f"models.{model.name}.margin", before.get(model.name)
        is_unchanged = old.each_setting and old.each_setting.get(key) == new.each_setting.get(key)
        if was and model.margin and not is_unchanged:
            first, last = (Scale.of(result).amount(result.margin) for result in (was, model))
            if first != last:
                yield f"The margin of {model.name} went from {first} to {last}."


def _labels(then: Report, now: Report) -> str:
    """Say how the labels differ between two reports, or return "" if nothing shows that they do."""
    # Another model may bring labels that end on another day.
    same_models = [model.name for model in then.models] == [model.name for model in now.models]
    if same_models and then.data_until and now.data_until and then.data_until.date() != now.data_until.date():
        return f"the labels run to {now.data_until:%Y-%m-%d}, where they ran to {then.data_until:%Y-%m-%d}"
    rows = {model.name: model.rows for model in then.models}
    moved = [model.name for model in now.models if rows.get(model.name, model.rows) != model.rows]
    return f"{phrases.listing(moved, 3)} got another number of labels" if moved else ""


def _values(then: Report, now: Report) -> str:
    """Say that the data's values differ, or else that the sources' size does, or return ""."""
    if then.fingerprints.data != now.fingerprints.data:
        return "the labels end on the same day, but some labels or feature values differ"
    return "the sources have grown or shrunk" * _moved(then.totals.rows_per_month, now.totals.rows_per_month)


def _bill(then: Report, now: Report, explained: bool) -> str:
    """Say that the bill changed, if the export did or nothing else explains the dollars. Otherwise ""."""
    old, new = then.totals, now.totals
    by_export = old.bill and new.bill and old.bill != new.bill
    by_price = not explained and new.objective == "monthly_usd" and _moved(old.monthly_usd, new.monthly_usd)
    amounts = f"{phrases.usd(new.monthly_usd)} a month, where they cost {phrases.usd(old.monthly_usd)}"
    return f"The bill changed: the views cost {amounts}." if by_export or by_price else ""


def _moved(old: float | None, new: float | None) -> bool:
    """Return whether a price moved by more than windows that slide within a day would explain."""
    return old is not None and new is not None and not isclose(old, new, rel_tol=0.01)
