"""The [review] table."""

from dynupdate.settings import Settings


class ReviewSettings(Settings):
    subgroups: tuple[str, ...] = ()
    site: str | None = None

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.subgroups, *([self.site] if self.site else [])]))
