"""Keeps libraries' error texts, which can quote patients, out of Prefect's database and logs."""

from collections.abc import Iterator
from contextlib import contextmanager

from dynupdate.errors import SAFE_TO_SHOW, UnexpectedError, describe_unexpected


@contextmanager
def safe_errors() -> Iterator[None]:
    try:
        yield
    except SAFE_TO_SHOW:
        raise
    except Exception as error:
        raise UnexpectedError(describe_unexpected(error, private=True)) from None
