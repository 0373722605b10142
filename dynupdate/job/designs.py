"""One name's history can hold several designs: the baseline's, and one for each revision.

A design is what the config said of the model: its terms, site and conversions. A run always follows the champion's.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dynupdate.config import Config
from dynupdate.config.data import CONVERSION, ColumnSettings, Conversion
from dynupdate.errors import InputError
from dynupdate.job.base import allow
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.record import Alert
from dynupdate.model.identity import Difference, design_differences
from dynupdate.scoring.columns import key_of
from dynupdate.scoring.model import Model

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger


def design_of(config: Config) -> dict[str, Any]:
    """The [model] table for the record. The version holds the coefficients, and examples could be patients."""
    stored = config.model.model_dump(mode="json", exclude={"examples"}, exclude_defaults=True)
    return stored if config.model.coefficients is None else stored | {"coefficients": {}}


def differences(config: Config, ledger: "Ledger", model: int) -> list[Difference]:
    return design_differences(config, ledger.history.origin_of(model).identity or {}, ledger.model(model).encoding)


def governing(config: Config, ledger: "Ledger", line: list[Entry]) -> tuple[Config, list[Alert]]:
    """The config under which the champion is kept up to date. The file may describe it, or any other known design."""
    history, champion = ledger.history, line[-1].champion
    waiting, found = history.waiting_revision(line), differences(config, ledger, champion)
    if waiting and not differences(config, ledger, waiting.number):
        return config_for(config, ledger, champion), _old_units(config, ledger, champion)
    if not found:
        return config, []
    known = [entry for entry in history.entries if entry.identity and entry.number in history.versions]
    if described := next((entry for entry in known if not differences(config, ledger, entry.number)), None):
        text = (
            f"The config describes version {history.versions[described.number]}, and the champion differs from it in "
            f"{', '.join(f'`{each.key}`' for each in found)}. Runs follow the champion's own settings. Edit the "
            "config to match, or build what it describes with `dynupdate revise`."
        )
        alerts = [Alert(kind="note", text=text), *_old_units(config, ledger, champion)]
        return config_for(config, ledger, champion), alerts
    raise InputError(
        *(
            f"{each}. Change it back, or build the changed model as the challenger with `dynupdate revise --by NAME "
            "--reason TEXT`. A model that is to run beside this one needs its own `name`."
            for each in found
        )
    )


def config_for(config: Config, ledger: "Ledger", model: int) -> Config:
    """Today's source and policy, with the [model] table and the columns' rules that this model was made under."""
    origin, equation = ledger.history.origin_of(model), ledger.model(model)
    identity, encoding = origin.identity or {}, equation.encoding
    design = ledger.record(origin).design
    if design is None:  # the first release did not store it
        design = {"score": encoding.columns[0].name} if "scale" in identity else {"formula": encoding.formula}
        design |= {"scale": identity.get("scale"), "site": equation.sites and equation.sites.column}
        design |= {"coefficients": {}} if "coefficients" in identity else {}
    settings = type(config.model).model_validate(design | {"baseline_until": config.model.baseline_until})

    given = {each.name: each.rule for each in config.data.conversions}
    if lost := [key for key, rule in identity.items() if key.startswith(CONVERSION) and key not in given]:
        raise InputError(f"The {lost[0]} ({identity[lost[0]]}) is part of this model; put it back in the config.")
    roles = set(map(key_of, config.data.roles.values()))
    columns = {name: each for name, each in config.data.columns.items() if key_of(name) in roles}
    columns |= {name: ColumnSettings.of(rules) for name, rules in encoding.rules.items()}
    conversions = tuple(_conversions_for(equation, identity, config))
    changes = {
        "model": settings,
        "data": config.data.model_copy(update={"columns": columns, "conversions": conversions}),
        "review": config.review.model_copy(update={"site": settings.site or config.review.site}),
    }
    allow(config, encoding)
    rebuilt = config.model_copy(update=changes)
    return rebuilt.with_base(encoding.base) if encoding.base else rebuilt


def _conversions_for(equation: Model, identity: dict[str, str], config: Config) -> Iterator[Conversion]:
    """Those that the model lacks are reversed, each with the labels that were in use until its day."""
    labels: dict[str, list[str] | None] = {
        key_of(column.name): [*column.levels, *dict(column.rules.map)] if column.levels else None
        for column in equation.encoding.columns
    }
    if equation.sites:
        labels[key_of(equation.sites.column)] = list(equation.sites.by_name)
    for each in sorted(config.data.conversions, key=lambda each: each.before):
        if each.name in identity:
            yield each
            continue
        earlier = labels.get(key_of(each.column), [])
        yield each.reversed(earlier)
        recoded = {key_of(old): new for old, new in each.map.items()}
        labels[key_of(each.column)] = earlier and [recoded.get(key_of(label), label) for label in earlier]


def _old_units(config: Config, ledger: "Ledger", champion: int) -> list[Alert]:
    history, columns = ledger.history, set(map(key_of, ledger.model(champion).encoding.rules))
    return [
        Alert(
            kind="early-warning",
            text=f"The champion takes `{each.column}` as it was recorded before {each.before}. Its risks are wrong for "
            "any application that sends today's values unconverted, until a revision is approved.",
        )
        for each in config.data.conversions
        if key_of(each.column) in columns and each.name not in (history.origin_of(champion).identity or {})
    ]
