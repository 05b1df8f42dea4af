"""A model's training data, from its labels and the repo's stores."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd

from featcost_plugin.config.models import ModelSettings, Task
from featcost_plugin.config.project import Project
from featcost_plugin.dataset.build import Join, start_training_data
from featcost_plugin.dataset.labels import load_labels
from featcost_plugin.dataset.limits import release_memory
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.errors import Failures
from featcost_plugin.models.recipe import Recipe
from featcost_plugin.models.retraining import SavedModelSettings, with_saved_model
from featcost_plugin.pricing.measurements import DailyRows
from featcost_plugin.refit.estimator import why_untrainable
from featcost_plugin.refit.scale import as_trained
from featcost_plugin.stores.joining.retrieval import Retrieval
from featcost_plugin.stores.joining.shared import SharedReads
from featcost_plugin.stores.labels import read_feast_labels


def load_training_data(
    project: Project,
    as_of: datetime | None,
    task_of: Callable[[ModelSettings], Task | None],
    ages: Callable[[Collection[str]], Collection[timedelta]],
    failures: Failures | None = None,
    trial_fits: bool = True,
    daily_rows: DailyRows | None = None,
) -> list[TrainingData]:
    """Read each model's labels, and join its views to them.

    `ages` gives, for the views that a model reads, the ages at which to look them up too. A model that fails
    is left out, and its errors go into `failures`; without that, all are raised together. With `trial_fits`,
    a saved model that cannot be trained on its data gets a stand-in. A read that `daily_rows` show to be
    past the limits is not sent. The target is put on the scale of a saved model's own predictions.
    """
    config, catalog, shared = project.config, project.catalog, SharedReads()

    def start(name: str, settings: ModelSettings) -> Callable[[], TrainingData]:
        """Read one model's labels and saved file, and return the function that then joins its views."""
        reader = settings.reader(name, catalog)

        def joiner(rows: pd.DataFrame, times: np.ndarray) -> Join:
            """Return the function that joins a view to these label rows through Feast's stores."""
            return Retrieval(
                project.store,
                catalog,
                rows,
                times,
                settings.late_rows,
                config.wait,
                reader.inputs,
                config.pricing.max_scan_gb,
                config.views,
                shared,
                daily_rows,
            ).join

        raw = load_labels(settings, project.repo, partial(read_feast_labels, project.store))
        settings = with_saved_model(name, settings, project, [*map(str, raw.columns)])
        task, model_ages = task_of(settings), ages(catalog.upstream(reader.views))
        return start_training_data(name, reader, settings, catalog, raw, joiner, as_of, task, model_ages)

    errors, started, datasets = Failures() if failures is None else failures, {}, []
    with shared.files:
        # Every model says what it will ask for before any of them joins, so that they can share reads.
        for name, settings in sorted(config.models.items()):
            with errors.caught(f"Model {name}: "):
                started[name] = start(name, settings)
        for name, finish in started.items():
            with errors.caught(f"Model {name}: "):
                datasets.append(finish())
    shared.clear()
    shared.match.cache_clear()
    release_memory()
    if failures is None:
        errors.raise_any()
    stand_ins = {
        data.name: stand_in for data in datasets if trial_fits and (stand_in := _with_stand_in(data))
    }
    if stand_ins:
        # The built-in learners need the columns encoded in their own way.
        again = replace(project, config=config.model_copy(update={"models": stand_ins}))
        reloaded = {data.name: data for data in load_training_data(again, as_of, task_of, ages, failures)}
        return [reloaded.get(data.name) or as_trained(data) for data in datasets]
    return [*map(as_trained, datasets)]


def _with_stand_in(data: TrainingData) -> ModelSettings | None:
    """Return settings for a stand-in if the saved model cannot be trained on this data, or else None."""
    settings = data.settings
    if not isinstance(settings, SavedModelSettings) or not isinstance(settings.estimator, Recipe):
        return None
    reason = why_untrainable(settings.estimator, data) if data.features and not data.failure else None
    return settings.with_stand_in(reason) if reason else None
