"""Fetch the label table from wherever the settings say that it is."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from featcost_plugin.config.labels import FeastLabels, LabelQuery, LabelSettings, LabelUrl
from featcost_plugin.dataset.labels.cells import with_index_as_columns
from featcost_plugin.dataset.labels.files import read_file
from featcost_plugin.dataset.labels.query import read_query
from featcost_plugin.dataset.labels.urls import read_url


def load_labels(
    settings: LabelSettings, repo: Path, from_feast: Callable[[LabelSettings], pd.DataFrame]
) -> pd.DataFrame:
    """Fetch the raw label table. `from_feast` reads a saved dataset or a label view."""
    source, headings = settings.labels, [settings.target, settings.timestamp]
    if isinstance(source, Path):
        return read_file(repo / source, headings)
    if isinstance(source, LabelUrl):
        return read_url(source.url, headings)
    if isinstance(source, LabelQuery):
        return read_query(source, repo)
    if isinstance(source, FeastLabels):
        return from_feast(settings)
    return with_index_as_columns(source)
