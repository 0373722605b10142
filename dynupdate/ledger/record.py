"""The full account of one decision, stored with its run."""

from dynupdate.data.contract import RowFlow
from dynupdate.documents import Document, Part
from dynupdate.ledger.entry import Entry
from dynupdate.monitor.alarms import last_years_alarms
from dynupdate.monitor.case_mix import Reference
from dynupdate.monitor.impact import Impact
from dynupdate.monitor.period import Evaluation
from dynupdate.periods import Calendar
from dynupdate.update.strategy import LikelihoodRatio

DRIFT_ALARM = "drift-alarm"


class Alert(Part):
    """Something that a person should look at. Under Prefect, each is an event called `dynupdate.<kind>`."""

    kind: str
    text: str


class Record(Document):
    entry: Entry
    rule: str  # the policy, in words
    settings: dict[str, str]
    fingerprints: dict[str, str]  # of the config and the software
    old: dict[str, float] | None = None  # the champion's coefficients before
    new: dict[str, float] | None = None  # the candidate's, or those that a person chose
    intervals: dict[str, tuple[float, float]] | None = None
    tests: tuple[LikelihoodRatio, ...] = ()
    inestimable: tuple[str, ...] = ()
    guard: bool = False
    flow: RowFlow | None = None
    evaluation: Evaluation | None = None
    impact: Impact | None = None  # of the candidate, on this period's patients
    reference: Reference | None = None  # what early warnings compare with, from now on
    alerts: tuple[Alert, ...] = ()

    def last_years_alarms(self, calendar: Calendar) -> list[str]:
        watches = self.evaluation.carried.watches if self.evaluation else {}
        return last_years_alarms(watches, calendar.parse(self.entry.period), calendar)
