"""Reads, from the feature server's counters in Prometheus."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import requests

from featcost_plugin.config.operations import UsageSettings
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.usage.traffic import Traffic, unexplained_values

TOKEN_VARIABLE = "FEATCOST_PROMETHEUS_TOKEN"
_VALUES = "feast_online_features_status_total"  # A view has no series until it is first read.
_COUNTED = "feast_online_features_request_total"  # Exported from the start; stays 0 where counting is off.
_SERVED = "feast_feature_server_request_total"
_SEARCHES = ("/search", "/retrieve-online-documents", "/v1/vector_stores/{vector_store_id}/search")
_UNCOUNTING_SERVERS = [  # The series by which to know the servers that export no `_VALUES`.
    ("feast_http_requests_total", {}),  # Go, over HTTP
    ("grpc_server_handled_total", {"grpc_service": "feast.serving.ServingService"}),  # Go, over gRPC
    ("feast_serving_grpc_request_count", {}),  # Java
    ("feast_serving_grpc_request_count_total", {}),  # Java, with a newer Prometheus client
]
_SAME_SERVER = "on (job, instance)"
_IDLE = "1d"  # A server that counts nothing for this long is taken to have its counters off.
_STEPS_PER_QUERY = 300  # Keeps each query far below Prometheus's limit on samples.
_TIMEOUT = 120  # Seconds.


def read_prometheus(settings: UsageSettings, catalog: Catalog, until: datetime) -> Traffic:
    """Count the values of each view that the feature servers gave out."""
    server = _Prometheus(settings, until)
    seen, complete, was_searched = _values_read(server), _was_watching(server), _was_searched(server)
    computed = {name: view for name, view in catalog.views.items() if view.is_computed_on_read}
    counts = {name: float(seen[name]) for name in catalog.views if name not in computed}
    unexplained = unexplained_values(counts, catalog)
    for name, view in computed.items():
        # Such a view has no counter, but cannot be read without each of its inputs.
        if any(counts.get(parent.view) == 0 for parent in view.parents):
            counts[name] = 0.0
    return Traffic(counts, unexplained, complete and not server.warned, may_hide_searches=was_searched)


def _values_read(server: "_Prometheus") -> Counter[str]:
    """Sum what each view's counter gained in the period.

    `increase()` would miss the first read of a view, since its series starts above zero.
    """
    values, gap = server.series(_VALUES), server.gap
    now, before = f"last_over_time({values}[{gap}s])", f"last_over_time({values}[{gap}s] offset {gap}s)"
    # A series that is new, or that a restart has reset, counts in full.
    added = f"(({now} - {before}) >= 0) or {now}"
    # A reset does not show where the series comes back at its old value, as after a warm-up request.
    since_restart = f"{values} and {_SAME_SERVER} resets({server.series(_COUNTED)}[{2 * gap}s]) > 0"
    seen: Counter[str] = Counter()
    for labels, points in server.over_period(f"sum by (feature_view) ({added})"):
        seen[labels.get("feature_view", "")] += round(sum(points))
    for labels, points in server.over_period(f"sum by (feature_view) ({since_restart})"):
        seen |= Counter({labels.get("feature_view", ""): round(max(points))})
    return seen


def _was_watching(server: "_Prometheus") -> bool:
    """Return whether at every step a feature server was scraped, and none was down or not counting."""
    window, counted = f"[{server.gap}s]", server.series(_COUNTED)
    served = server.series(_SERVED, endpoint="/get-online-features", status="success")
    silent = f"max_over_time({counted}{window}) == 0"
    targets = [f"max_over_time({server.series('up', job=job)}{window})" for job in server.jobs(counted)]
    faults = [
        f"{silent} and {_SAME_SERVER} max_over_time({served}{window}) > 0",
        f"{silent} and {counted} offset {_IDLE} == 0",
        *(f"{target} == 0" for target in targets),
        *(f"{target} unless {_SAME_SERVER} count_over_time({counted}{window})" for target in targets),
        *(
            f"count_over_time({server.series(name, **labels)}{window})"
            for name, labels in _UNCOUNTING_SERVERS
        ),
    ]
    sound = f"count(count_over_time({counted}{window})) unless on () ({' or '.join(faults)})"
    return sum(len(points) for _, points in server.over_period(sound)) == server.steps


def _was_searched(server: "_Prometheus") -> bool:
    """Return whether a server that ran in the period had answered a search, which may add to no counter."""
    answered = (
        f"max_over_time({server.series(_SERVED, endpoint=path)}[{server.gap}s])" for path in _SEARCHES
    )
    return any(server.over_period(f"sum({' or '.join(answered)}) > 0"))


class _Prometheus:
    """The HTTP API, over the stated period in steps of `gap` seconds."""

    def __init__(self, settings: UsageSettings, until: datetime) -> None:
        self._settings = settings
        self._end = math.floor(until.timestamp())
        self.gap = int(settings.gap.total_seconds())
        self.steps = math.ceil(settings.period.total_seconds() / self.gap)
        self.warned = False

    def series(self, metric: str, **labels: str) -> str:
        """Return the selector for a metric of this project's servers, with any further labels."""
        pairs = {**self._settings.labels, **labels}.items()
        matchers = ",".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
        return f"{metric}{{{matchers}}}"

    def jobs(self, series: str) -> list[str]:
        """Return the scrape jobs that held this series in the period."""
        return self._get("label/job/values", {"match[]": series, **self._span(0, self.steps)}) or []

    def over_period(self, query: str) -> Iterator[tuple[dict[str, str], list[float]]]:
        """Run a query at every step, and yield the labels and values of each series, in several pieces."""
        for newest in range(0, self.steps, _STEPS_PER_QUERY):
            span = self._span(newest, min(newest + _STEPS_PER_QUERY, self.steps) - 1)
            for series in self._get("query_range", {"query": query, "step": str(self.gap), **span})["result"]:
                yield series["metric"], [float(value) for _, value in series["values"]]

    def _span(self, newest: int, oldest: int) -> dict[str, str]:
        """Return the `start` and `end` of a range query, from numbers of steps before the period ends."""
        return {"start": str(self._end - oldest * self.gap), "end": str(self._end - newest * self.gap)}

    def _get(self, path: str, parameters: dict[str, str]) -> Any:
        """Return the data of one request to Prometheus's API, or raise an error that shows no token."""
        url = str(self._settings.prometheus).rstrip("/")
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            response = requests.get(f"{url}/api/v1/{path}", parameters, headers=headers, timeout=_TIMEOUT)
            if response.ok:
                answer = response.json()
                self.warned |= bool(answer.get("warnings"))  # Partial answers come with a warning.
                return answer["data"]
            problem = f"it answered {response.status_code} {response.reason}"
        except (requests.ConnectionError, requests.Timeout) as error:
            problem = f"it cannot be reached ({type(error).__name__})"
        except (requests.RequestException, KeyError, AttributeError) as error:  # They may quote the token.
            problem = f"it gave no Prometheus answer ({type(error).__name__})"
        raise FeatcostError(
            f"Cannot read usage from {url}: {problem}. Check usage.prometheus in featcost.yaml and "
            f"{TOKEN_VARIABLE}, or remove `usage` to audit without it."
        )
