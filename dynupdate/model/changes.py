"""A revision in words: what differs from the champion, and what that asks of applications."""

from collections.abc import Iterable, Sequence

from dynupdate.config.data import Conversion
from dynupdate.model.identity import Difference
from dynupdate.scoring.columns import key_of
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model


def changes_in_words(differences: Sequence[Difference], old: Encoding, new: Encoding) -> list[str]:
    changes, before = [f"{each}." for each in differences], {column.name: column for column in old.columns}
    if old.base and new.base and old.base.uri != new.base.uri:
        changes.append(f"The base is now {new.base.uri}, in place of {old.base.uri}.")
    for column in new.columns:
        if (known := before.get(column.name)) and known.levels and column.levels:
            gained = [level for level in column.levels if known.code_of(level) < 0]
            what = "version" if column.kind == "score version" else "level"
            changes += [f'`{column.name}` has the new {what} "{level}".' for level in gained]
    return changes


def inputs_in_words(champion: Model, new: Encoding, site: str | None, conversions: Sequence[Conversion]) -> list[str]:
    before = _by_key([*champion.encoding.rules, champion.sites.column if champion.sites else None])
    after = _by_key([*new.rules, site])
    notes = [f"Applications must now supply `{name}`." for key, name in after.items() if key not in before]
    notes += [
        f"Applications must supply `{each.column}` as it has been recorded since {each.before}."
        for each in conversions
        if key_of(each.column) in before
    ]
    notes += [f"`{name}` is no longer needed." for key, name in before.items() if key not in after]
    return notes or ["Applications supply the same inputs as before."]


def _by_key(names: Iterable[str | None]) -> dict[str, str]:
    return {key_of(name): name for name in names if name}
