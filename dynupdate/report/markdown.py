"""Markdown for MLflow's descriptions and Prefect's summaries."""

import re
from collections.abc import Iterable, Sequence


def text(words: object) -> str:
    """On one line, with nothing left that Markdown or HTML would act on."""
    line = " ".join(str(words).split())
    # MLflow's renderer prints a backslash before these, so they become character references.
    line = re.sub(r"[&<>$@]|:(?=//|[\w+-]+:)", lambda match: f"&#{ord(match[0])};", line)
    return re.sub(r"[\\`*\[\]|~!]|(?<!&)#|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", r"\\\g<0>", line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *([text("" if c is None else c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
