"""Runs a flow from the command line: on the configured Prefect API, or else on a throwaway server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import (
    PREFECT_CLIENT_MAX_RETRIES,
    PREFECT_SERVER_EPHEMERAL_ENABLED,
    PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS,
    get_current_settings,
    temporary_settings,
)

from dynupdate.errors import InputError, UnavailableError
from dynupdate.ledger.location import without_passwords


def configured_api() -> str | None:
    return get_current_settings().api.url or None


def check_cron(cron: str) -> None:
    try:
        CronSchedule(cron=cron)
    except ValueError:
        raise InputError('--cron takes five fields, minute to weekday, such as "0 2 * * *".') from None


@contextmanager
def prefect_api() -> Iterator[None]:
    # Prefect's own limit of 20 s is close to what a first start really takes.
    throwaway: dict[Any, Any] = {
        PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 180,
    }
    with temporary_settings(throwaway):
        try:
            yield
        except RuntimeError:
            if (api := configured_api()) and not _answers():
                raise UnavailableError(
                    f"Prefect does not answer at {without_passwords(api)}. Start its server, or pass --no-prefect."
                ) from None
            raise


def _answers() -> bool:
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), get_client(sync_client=True) as client:
        return client.api_healthcheck() is None
