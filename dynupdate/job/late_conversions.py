"""A champion that has learnt from unconverted rows has made up for the change, so converting it would do so twice."""

from typing import TYPE_CHECKING

from dynupdate.config import Config
from dynupdate.config.data import Reversal
from dynupdate.job.identity import reversals_of
from dynupdate.job.intake import Intake
from dynupdate.ledger.history import revision_of
from dynupdate.scoring.columns import key_of
from dynupdate.update.strategies import updater_for

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger

NOT_YET = "This revision cannot be approved as it is:"


def learns_early(config: Config) -> bool:
    return config.data.timed and config.update.early and updater_for(config).learns_early


def declared_late(config: Config, ledger: "Ledger", intake: Intake) -> str | None:
    """The problem, if any, with carrying the champion over to this config. `intake` is the champion's."""
    line, calendar = ledger.history.line, config.calendar
    champion = line[-1].champion
    known, columns = ledger.history.origin_of(champion).identity or {}, ledger.model(champion).encoding.rules
    new = [each for each in config.data.conversions if each.name not in known and not isinstance(each, Reversal)]
    if not (new := [each for each in new if key_of(each.column) in map(key_of, columns)]):
        return None
    old, reversals = intake.config, reversals_of(intake.config)
    for place, entry in enumerate(line):
        if entry.kind != "period" and not (entry.kind == "baseline" and old.model.fitted):
            continue
        seen = calendar.parse(entry.period)
        if entry.kind == "period" and learns_early(old):
            seen = calendar.containing(calendar.cut_off(seen))
        for each in (each for each in new if calendar.containing(each.before) <= seen):
            settings, key = ledger.record(entry).settings, f"reversed {each.name}"
            if each.name in settings or settings.get(key) == reversals[key]:
                continue
            remedy = f"Run `dynupdate backfill --redo-from {entry.period}`, which also builds the revision again."
            designs = {line[later].revision for later in range(place, len(line)) if line[later].kind != "revise"}
            if entry.kind == "baseline" or designs != {revision_of(line)}:
                remedy = "A redo cannot reach back that far, so give the model with the conversion its own `name`."
            elif intake.breaches(range(calendar.parse(entry.period), calendar.parse(line[-1].period) + 1)):
                remedy = (
                    "A redo would stop at rows that the champion cannot score. Reject the revision and take the "
                    "conversion out, or give the model with the conversion its own `name`."
                )
            return (
                f"{NOT_YET} from {entry.period} on, the champion learnt from `{each.column}` without the {each.name}, "
                f"so the change would be corrected twice. {remedy}"
            )
    return None
