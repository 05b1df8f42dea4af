"""Store runs in the history's database, and read them back."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, insert, select

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.operations import HistorySettings
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.store_yaml import project_name
from featcost_plugin.result import Report
from featcost_plugin.result.evidence import Spent
from featcost_plugin.result.run import Run
from featcost_plugin.result.verification import Verification
from featcost_plugin.retirement.history.budget import spent
from featcost_plugin.retirement.history.database import Database
from featcost_plugin.retirement.history.schema import runs as table
from featcost_plugin.retirement.history.schema import verifications
from featcost_plugin.retirement.history.timeline import timeline
from featcost_plugin.retirement.history.what_if import with_what_if_reason, without_what_ifs

_LOSS = {
    "model",
    "metric",
    "segment",
    "share",
    "lower",
    "upper",
    "margin",
    "points",
    "passed",
    "limit",
    "lift",
    "error",
}
# The part of a report that the plan, the budget and the timeline need. It is stored beside the whole one.
_SUMMARY: dict[str, Any] = {
    **dict.fromkeys(("command", "project", "as_of", "data_until", "fingerprints", "column_advice"), True),
    **dict.fromkeys(("saving", "checked", "what_if", "overrides"), True),
    "totals": {"objective", "rows_per_month", "monthly_usd", "bill"},
    "retirement": True,
    "models": {
        "__all__": {
            "name",
            "rows",
            "feature_service",
            "saved_model",
            "owner",
            "metrics",
            "task",
            "inputs",
            "views",
            "columns",
            "margin",
            "spent",
        }
    },
    "views": {
        "__all__": {
            **dict.fromkeys(("name", "verdict", "owner", "consumers", "saving", "reads", "trims"), True),
            "reason_code": True,
            "jobs": True,
            "cost": {"rows_per_month", "monthly_usd"},
            "loss": _LOSS,
            "losses": {"__all__": _LOSS},
        }
    },
}


class UnrecordedError(FeatcostError):
    """A run finished, and the history could not take it. `report` is its result."""

    report: Report


class History:
    """The recorded runs and verifications of one project."""

    def __init__(self, database: Database, project: str, budget_from: datetime | None) -> None:
        self._database = database
        self._project = project
        self._budget_from = budget_from
        self._known: list[Run] = []  # A stored run never changes, so each is read once.

    def record(self, report: Report, now: datetime | None = None) -> Report:
        """Store a run as one row, and return its report with `what_if` and the timeline filled in.

        Raises if the run cannot be stored.
        """
        try:
            return self._insert(report, now or datetime.now(UTC))
        except FeatcostError as failure:
            error = UnrecordedError(f"This run is not recorded, so the plan does not know of it. {failure}")
            error.report = report
            raise error from None

    def _insert(self, report: Report, now: datetime) -> Report:
        """Store a report as the project's next run, and return it with its timeline."""
        with self._database.writing() as connection:
            earlier = self._read(connection)
            number = earlier[-1].number + 1 if earlier else 1
            run = with_what_if_reason(
                Run(number=number, recorded_at=now.astimezone(UTC), report=report), earlier
            )
            report = run.report
            row = insert(table).values(
                project=self._project,
                number=run.number,
                recorded_at=run.recorded_at,
                command=report.command,
                registry_fingerprint=report.fingerprints.registry,
                data_fingerprint=report.fingerprints.data,
                settings_fingerprint=report.fingerprints.settings,
                summary=report.model_dump_json(include=_SUMMARY, exclude_defaults=True),
                # The timeline repeats the runs before it, so storing it would grow with their square.
                report=report.model_dump_json(exclude={"timeline"}),
            )
            connection.execute(row)
        return report.model_copy(update={"timeline": timeline([*earlier, run])})

    def record_verification(self, verification: Verification) -> None:
        """Store a verification, which the runs that are read from now on carry with them."""
        with self._database.writing() as connection:
            evidence = without_what_ifs(self._read(connection))
            row = insert(verifications).values(
                project=self._project,
                number=len(self._read_verifications(connection)) + 1,
                after_run=evidence[-1].number if evidence else 0,
                verification=verification.model_dump_json(),
            )
            connection.execute(row)

    def verifications(self) -> list[Verification]:
        """Return every verification, oldest first, with those from before the first run."""
        with self._database.reading() as connection:
            return [verification for _, verification in self._read_verifications(connection)]

    def load(self, run: int | None = None) -> Report:
        """Return a run's whole report, as it stood among the runs before it.

        The latest by default. Raises if there is no such run.
        """
        with self._database.reading() as connection:
            recorded = self._read(connection)
            if not connection or not recorded:
                raise FeatcostError(
                    f"The history at {self._database} has no runs of project '{self._project}'. "
                    "Run `featcost audit` first."
                )
            number = recorded[-1].number if run is None else run
            so_far = [earlier for earlier in recorded if earlier.number <= number]
            if not so_far or so_far[-1].number != number:
                raise FeatcostError(
                    f"There is no run {number}; the latest is {recorded[-1].number}. "
                    "`featcost history` lists them."
                )
            stored = select(table.c.report).where(table.c.project == self._project, table.c.number == number)
            report = Report.model_validate_json(connection.execute(stored).scalar_one())
        return report.model_copy(update={"what_if": so_far[-1].report.what_if, "timeline": timeline(so_far)})

    def runs(self) -> list[Run]:
        """Return every run in brief, oldest first."""
        with self._database.reading() as connection:
            return self._read(connection)

    def spent(self, model: str, views: Collection[str], features: Collection[FeatureRef] = ()) -> Spent:
        """Return what earlier retirements cost a model that now reads these views and features."""
        return spent(self.runs(), model, views, features, self._budget_from)

    def _read(self, connection: Connection | None) -> list[Run]:
        """Return the project's runs with their verifications, fetching only the runs that are new."""
        if connection is None:
            return []
        rows = connection.execute(
            select(table.c.number, table.c.recorded_at, table.c.summary)
            .where(table.c.project == self._project)
            .where(table.c.number > (self._known[-1].number if self._known else 0))
            .order_by(table.c.number)
        )
        for number, at, summary in rows:
            at = at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)  # SQLite drops zones.
            run = Run(number=number, recorded_at=at, report=Report.model_validate_json(summary))
            # Version 0.1.0 stored neither a run's overrides nor whether it is a what-if.
            self._known.append(with_what_if_reason(run, self._known) if run.report.overrides is None else run)
        after_run = defaultdict(list)
        for number, verification in self._read_verifications(connection):
            after_run[number].append(verification)
        return [run.model_copy(update={"verifications": after_run[run.number]}) for run in self._known]

    def _read_verifications(self, connection: Connection | None) -> list[tuple[int, Verification]]:
        """Return each verification, oldest first, with the number of the run that it came after."""
        columns = verifications.c
        query = select(columns.after_run, columns.verification).where(columns.project == self._project)
        rows = connection.execute(query.order_by(columns.number)) if connection else ()
        return [(after_run, Verification.model_validate_json(stored)) for after_run, stored in rows]


def open_history(repo: Path, settings: HistorySettings, project: str | None = None) -> History:
    """Open one project's runs, by default the repo's, in a database that others may share."""
    return History(Database(repo, settings.url), project or project_name(repo), settings.budget_from)
