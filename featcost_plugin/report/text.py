"""Users' text made safe to show."""

import re

# C0 and C1 controls, the marks that reorder text, and the lone surrogates that UTF-8 cannot encode.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE = re.compile(r"`([^`]+)`")


def plain(text: str) -> str:
    """Return text as one line with its control characters spelled out, so it cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], " ".join(text.split()))


def spans(sentence: str) -> list[tuple[str, bool]]:
    """Cut a sentence at its backticks, and return each piece with whether it is code."""
    return [(piece, bool(index % 2)) for index, piece in enumerate(_CODE.split(plain(sentence))) if piece]


def indented(code: str, indent: int) -> str:
    """Indent lines of code, keeping their own indentation and spelling out control characters."""
    return "\n".join(
        " " * (indent + len(line) - len(line.lstrip(" "))) + plain(line) for line in code.split("\n")
    )
