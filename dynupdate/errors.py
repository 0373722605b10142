"""The errors whose text is safe to show: it names columns, counts, rows and labels, never a patient's values."""


class InputError(Exception):
    """The config, the data or the request is wrong (exit 2). Each problem names the place, the finding and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n".join([f"{len(self.problems)} problems:", *(f"- {problem}" for problem in self.problems)])


class UnavailableError(Exception):
    """A store, source or server failed in a way that a retry may cure (exit 1)."""
