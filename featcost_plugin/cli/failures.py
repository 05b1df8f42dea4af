"""How a command fails: with a message, and with its traceback only under --debug."""

import logging
from typing import Any

import click

from featcost_plugin.errors import FeatcostError, cause, redact


class ExplainingGroup(click.Group):
    """Turns each error that a user can fix into a message and exit code 1, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, turning an error into a message for the user and logging its traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FeatcostError, MemoryError, OSError) as error:
            _log_traceback(error)
            raise click.ClickException(_message(error)) from None


def _message(error: FeatcostError | MemoryError | OSError) -> str:
    """Return an error's cause and its fix."""
    if isinstance(error, MemoryError):
        return "Out of memory. Pass --workers 1, or give labels for fewer entities."
    if isinstance(error, OSError):
        return f"{cause(error)}. Check the path, its permissions and the free space."
    return str(error)


def _log_traceback(error: BaseException) -> None:
    """Log where an error arose, with the errors behind it that `raise ... from None` hides."""
    link: BaseException | None = error
    while link:
        link.__suppress_context__, link = False, link.__context__
    logging.getLogger(__name__).debug("The command failed", exc_info=error)


class _RedactingFormatter(logging.Formatter):
    """Hides passwords, which other libraries' errors may quote."""

    def format(self, record: logging.LogRecord) -> str:
        """Format a log record with its passwords hidden."""
        return redact(super().format(record))


def start_logging(ctx: click.Context, _: click.Parameter, debug: bool) -> None:
    """Send featcost's own log to standard error until the command ends, if --debug was passed."""
    logger = logging.getLogger("featcost_plugin")
    if not debug or logger.handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(name)s: %(message)s"))
    logger.handlers, logger.propagate = [handler], False  # Feast's handler would repeat it unredacted.
    logger.setLevel(logging.DEBUG)

    @ctx.find_root().call_on_close
    def stop_logging() -> None:
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)
