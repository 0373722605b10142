"""What cannot change under one model name."""

from dynupdate.config import Config
from dynupdate.documents import digest
from dynupdate.model.coefficient_table import digest_of
from dynupdate.model.published import Published
from dynupdate.scoring.columns import key_of


def identity_of(config: Config) -> dict[str, str]:
    identity = config.data.outcome_definition()
    if published := Published.of(config):
        identity["coefficients"] = digest_of([row for row, _ in published.terms])
    if config.model.baseline_survival:
        identity["baseline_survival"] = str(config.model.baseline_survival)
    if config.model.scale:
        identity["scale"] = config.model.scale
    if config.model.base:
        identity["base"] = config.model.base
    if versions := config.model.versions:
        identity["score_version"] = ", ".join(sorted(f"{score}: {column}" for score, column in versions.items()))
    if config.model.site:
        identity["site"] = key_of(config.model.site)
    identity["formula"] = " + ".join(":".join(factors) for factors in config.model.parsed.products)
    identity |= {"period": config.update.period, "baseline_until": config.calendar.label(config.baseline_until)}
    # A long formula is known by its start and its digest, so that the entry fits the ledger.
    return {key: value if len(value) <= 600 else f"{value[:500]}… {digest(value)}" for key, value in identity.items()}
