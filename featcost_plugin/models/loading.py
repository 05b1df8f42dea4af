"""Load a saved model for real. A pickle runs code as it loads, so only `audit`, `doctor` and `verify` do."""

import io
import warnings
from importlib.metadata import version
from typing import Any

import joblib

from featcost_plugin.models.boosters import open_booster
from featcost_plugin.models.files import ModelFile
from featcost_plugin.models.inspection import Inspection, reading, select_key


def load_model(file: ModelFile, inspection: Inspection) -> Any:
    """Return the fitted model in a file, or None if its format is not one that featcost reads."""
    if file.format is None:
        return None
    fix = version_advice(inspection) or "Run featcost where the model's own code and libraries are installed."
    with reading(file, fix), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # The report says it once.
        if file.format == "pickle":
            return select_key(joblib.load(io.BytesIO(file.content)), file)
        if file.format == "skops":
            from skops import io as skops

            # A file that the settings name is trusted, as a pickle is.
            trusted = skops.get_untrusted_types(data=file.content)
            return select_key(skops.loads(file.content, trusted=trusted), file)
        return open_booster(file.format, file.content)


def version_advice(inspection: Inspection) -> str | None:
    """Return what to install if another release of scikit-learn saved the model, and None otherwise."""
    saved, installed = inspection.sklearn_version, version("scikit-learn")
    if saved in (None, installed):
        return None
    return (
        f"It was saved by scikit-learn {saved}, and this is {installed}: pip install scikit-learn=={saved}."
    )
