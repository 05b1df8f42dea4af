"""Print docs/configuration.md, from the commands and the settings' docstrings. `make docs` runs this."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

import click

from featcost_plugin.cli import main
from featcost_plugin.config import Config
from featcost_plugin.config.base import Amount, Settings
from featcost_plugin.config.costs import Rates
from featcost_plugin.pricing.rates import UNITS, default_rates
from featcost_plugin.refit.metrics import ABBREVIATIONS, METRICS

PAGE = """\
# Commands and settings

<!-- Written by `make docs`, from the code. -->

## Commands

{commands}

The exit code is 0 for a finished run, 1 for a failed one, 2 for wrong usage, and 3 for a finding.
Results go to standard output, and progress to standard error.

{options}

## featcost.yaml

It sits beside `feature_store.yaml`, and its paths are relative to that folder. Write a duration as
`15m`, `12h`, `30d` or `2w`. A time without a zone is UTC. An unknown or repeated key is an error.

{settings}

## Default rates

The keys of `pricing.rates`. Their sources are in [rates.py](../featcost_plugin/pricing/rates.py).

{rates}

## Metrics

Names are scikit-learn's where it has one, and `neg_` and `mean_` may be left off. `@N` stands for a number,
as in `recall_at_precision@0.9` or `ndcg@10`. These abbreviations work too: {abbreviations}.

{metrics}
"""
HEADINGS = {"models": "A model", "views": "A view"}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    head, *body = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])


def _code(words: Iterable[Any]) -> str:
    """Return a list of words, each as code."""
    return ", ".join(f"`{word}`" for word in words)


def _commands() -> str:
    """Return the table of commands, each with its arguments."""
    rows = []
    for name, command in main.commands.items():
        _, *arguments = command.collect_usage_pieces(click.Context(command))
        rows.append([_code([" ".join(["featcost", name, *arguments])]), " ".join(command.help.split())])
    return _table(["Command", "Job"], rows)


def _options() -> str:
    """Return the table of options, each once, with the commands that take it."""
    everywhere = {option.name for option in main.params}
    commands_of = defaultdict(list)
    for name, command in {"any": main, **main.commands}.items():
        for option in command.params:
            if isinstance(option, click.Option) and (command is main or option.name not in everywhere):
                choices = getattr(option.type, "choices", ())
                flags = _code(f"{flag} {option.metavar or ''}".strip() for flag in option.opts)
                meaning = " ".join(filter(None, [option.help, choices and f"One of {_code(choices)}."]))
                commands_of[flags, meaning].append(name)
    rows = [[flags, ", ".join(names), meaning] for (flags, meaning), names in commands_of.items()]
    return _table(["Option", "Commands", "Meaning"], rows)


def _docstrings(model: type[Settings]) -> dict[str, str]:
    """Return the docstring under each field of a model, inherited fields included."""
    return {
        field.target.id: " ".join(docstring.value.value.split())
        for base in reversed(model.__mro__)
        if issubclass(base, Settings)
        for field, docstring in pairwise(ast.parse(inspect.getsource(base)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


def _parts(annotation: Any) -> Iterator[Any]:
    """Yield a type and all the types within it."""
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _nested(annotation: Any) -> type[Settings] | None:
    """Return the model whose keys go under a field of this type, unless there is none or a choice of them."""
    models = [part for part in _parts(annotation) if isinstance(part, type) and issubclass(part, Settings)]
    return models[0] if len(models) == 1 else None


def _as_written(value: Any) -> str:
    """Return a default as one writes it in YAML."""
    if isinstance(value, Amount):
        return f"{value.number:g}{'%' * value.is_percent}"
    if isinstance(value, timedelta):
        return f"{value.days}d" if value.days else f"{value.seconds // 60}m"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _keys(model: type[Settings], prefix: str = "") -> Iterator[list[str]]:
    """Yield a row for each key of a model, and for the keys under it. Raise for one with no docstring."""
    docstrings = _docstrings(model)
    inherited = {name: name not in model.__annotations__ for name in model.model_fields}
    for name, field in sorted(model.model_fields.items(), key=lambda item: inherited[item[0]]):
        nested = _nested(field.annotation)
        if nested and model is Config:
            continue
        if name not in docstrings:
            raise ValueError(f"Give {model.__name__}.{name} a docstring, which the reference prints.")
        sentences = [docstrings[name]]
        literals = [part for part in _parts(field.annotation) if get_origin(part) is Literal]
        sentences += [f"One of {_code(get_args(literal))}." for literal in literals]
        if field.is_required():
            sentences.append("Required.")
        elif not nested and not field.default_factory and (field.default or field.default is False):
            sentences.append(f"Default: `{_as_written(field.default)}`.")
        yield [f"`{prefix}{name}`", " ".join(sentences)]
        if nested and nested is not Rates:
            yield from _keys(nested, f"{prefix}{name}.")


def _settings() -> str:
    """Return the table of top-level keys, and then a section for each key that holds others."""
    sections = [_table(["Key", "Meaning"], _keys(Config))]
    for name, field in Config.model_fields.items():
        if model := _nested(field.annotation):
            key = f"Key of `{name}.NAME`" if get_origin(field.annotation) is dict else f"Key of `{name}`"
            sections += [
                f"### {HEADINGS.get(name, name.capitalize())}",
                _table([key, "Meaning"], _keys(model)),
            ]
    return "\n\n".join(sections)


def _rates() -> str:
    """Return the table of default rates, with Redis's where they differ."""
    rows = []
    for name in Rates.model_fields:
        usd, on_redis = UNITS[name].usd, default_rates("redis")[name]
        rows.append([f"`{name}`", f"{usd:g}" + (f" (Redis: {on_redis:g})" if on_redis != usd else "")])
    return _table(["Rate", "USD"], rows)


def _metrics() -> str:
    """Return the table of built-in metrics, by task."""
    names_of = defaultdict(list)
    for name, metric in METRICS.items():
        names_of[" or ".join(metric.tasks).capitalize()].append(f"{name}@N" if metric.limits else name)
    return _table(["Task", "Metrics"], ([tasks, _code(names)] for tasks, names in names_of.items()))


def document() -> str:
    """Return the reference as a Markdown page."""
    return PAGE.format(
        commands=_commands(),
        options=_options(),
        settings=_settings(),
        rates=_rates(),
        metrics=_metrics(),
        abbreviations=_code(ABBREVIATIONS),
    )


if __name__ == "__main__":
    print(document(), end="")
