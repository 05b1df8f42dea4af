"""A YAML file as plain values, with the line of each."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from featcost_plugin.errors import FeatcostError

KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 reads the country NO as false and the shop 010 as eight. These are text here, as in YAML 1.2.
_PLAIN = {"bool": r"(?i:true|false)", "int": r"[-+]?(0|[1-9][\d_]*)", "float": r"[^:]*", "timestamp": r"(?!)"}


class _Loader(yaml.SafeLoader):
    """A safe YAML loader that keeps ambiguous plain values as text, and refuses a repeated key."""

    # ruamel.yaml 0.19 reads 010 as ten, gives no line for 2024-13-01, and quotes a repeated key's password.
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Return a node's tag, taking for text what only YAML 1.1 reads as another type."""
        tag = super().resolve(kind, value, implicit)
        pattern = _PLAIN.get(tag.removeprefix(_TAG))
        return f"{_TAG}str" if pattern and not re.fullmatch(pattern, value) else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Build a mapping whose keys are all text, and raise if one is repeated."""
        node = super().compose_mapping_node(anchor)
        seen: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    problem = f"'{key.value}' is already set on line {seen[key.value]}. Keep one of the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                key.tag, seen[key.value] = f"{_TAG}str", key.start_mark.line + 1
        return node


@dataclass(frozen=True)
class Document:
    """Values, and where they were written. Keyword arguments are a document with no file."""

    values: Any
    file: str = ""
    root: yaml.Node | None = field(default=None, repr=False)

    def line(self, place: KeyPath) -> int:
        """Return the line number of this place, or of as much of it as is written."""
        node, line = self.root, 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                # Of keys merged in with <<, the last one counts.
                entries: dict[Any, Any] = {key.value: (key, value) for key, value in node.value}
            else:
                items = node.value if isinstance(node, yaml.SequenceNode) else []
                entries = {position: (item, item) for position, item in enumerate(items)}
            if step in entries:
                start, node = entries[step]
                line = start.start_mark.line
        return line + 1

    def mistake(self, place: KeyPath, problem: str) -> str:
        """Word a problem as a message that starts with its file, line and setting."""
        where = [f"{self.file}, line {self.line(place)}"] if self.file else []
        path = ".".join(step for step in place if isinstance(step, str))
        ending = "" if problem.endswith((".", "?")) else "."
        return ": ".join([*where, *([path] if path else []), problem + ending])


def read_document(path: Path) -> Document:
    """Read a YAML file, and raise with the line and a fix if it is not valid."""
    try:
        loader = _Loader(path.read_bytes())
        root = loader.get_single_node()
        return Document(loader.construct_document(root) if root else None, path.name, root)
    except OSError as error:
        raise FeatcostError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        raise FeatcostError(f"{path.name}, {_syntax_message(error)}") from None
    except (yaml.YAMLError, ValueError):
        raise FeatcostError(f"{path.name} is not plain YAML text. Save it as UTF-8.") from None


def _syntax_message(error: yaml.MarkedYAMLError) -> str:
    """Word a YAML syntax error. PyYAML's own message quotes the line, which may hold a password."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return f"line {line}: YAML does not allow a tab here. Use spaces."
    if type(error) is yaml.MarkedYAMLError:
        return f"line {line}: {error.problem}."
    begun = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    return (
        f"line {line}: this is not valid YAML: {error.problem}{begun}. "
        "Check the indentation and that a plain space follows each colon, "
        "and quote values that hold punctuation."
    )
