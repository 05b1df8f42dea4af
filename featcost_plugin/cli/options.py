"""The options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from featcost_plugin.cli.failures import start_logging

FINDINGS = 3  # The exit code for a finding. A failed run is 1 and wrong usage 2.

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass
class Where:
    """The repo and its feature_store.yaml, from -c and -f."""

    repo: Path = Path()
    store_yaml: Path | None = None


def _together(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies these, as if they were stacked in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _locate(ctx: click.Context, option: click.Parameter, value: Path | None) -> None:
    """Keep the value of -c or -f, whether it came before or after the command."""
    if value:
        setattr(ctx.ensure_object(Where), str(option.name), value.absolute())


def _locating(*flags: str, **options: Any) -> Decorator:
    """Return an option whose path goes into the command's `Where`."""
    return click.option(
        *flags, type=click.Path(path_type=Path), callback=_locate, expose_value=False, **options
    )


chdir_option = _locating(
    "-c", "--chdir", "repo", metavar="DIR", envvar="FEATURE_REPO_DIR_ENV_VAR", help="The Feast repo."
)
yaml_option = _locating(
    "-f", "--feature-store-yaml", "store_yaml", metavar="FILE", help="Another feature_store.yaml."
)
debug_option = click.option(
    "--debug",
    is_flag=True,
    callback=start_logging,
    expose_value=False,
    help="Log each stage, and the traceback of each error, to standard error.",
)
in_repo = _together(
    debug_option,  # These three are also accepted after the command.
    _locating("-c", "--chdir", "repo", hidden=True),
    _locating("-f", "--feature-store-yaml", "store_yaml", hidden=True),
    click.make_pass_decorator(Where, ensure=True),
)
format_option = click.option(
    "--format", type=click.Choice(["text", "json", "markdown"]), default="text", show_default=True
)
owner_option = click.option("--owner", metavar="NAME", help="Only this owner's views, models and services.")
output_options = _together(
    click.option("-v", "--verbose", is_flag=True, help="Print the full text, with reasons and the bill."),
    click.option(
        "--format", type=click.Choice(["text", "json", "markdown", "csv"]), default="text", show_default=True
    ),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Also write report.json, report.md, report.html and views.csv here.",
    ),
)
pricing_options = _together(
    click.option("--as-of", metavar="TIME", help="Price at this time, and ignore later label rows."),
    click.option(
        "--cost-model", type=click.Choice(["batch", "streaming"]), help="Price every view this way."
    ),
)
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Neither read nor keep counts and refits on disk."
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the queries for the offline store, and send none."
)
audit_options = _together(
    pricing_options,
    click.option("--seeds", type=click.IntRange(1, 100), metavar="N", help="Retrain at this many seeds."),
    click.option("--columns", is_flag=True, help="Add evidence and advice for each column."),
    no_cache_option,
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Refits at once. [default: one a core]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run the refits on this Dask cluster."),
    click.option(
        "--fail-on",
        type=click.Choice(["retire", "blocked", "inconclusive", "unclaimed", "change", "alarm"]),
        multiple=True,
        help=f"Exit with {FINDINGS} on such a finding. Repeatable.",
    ),
    output_options,
)
