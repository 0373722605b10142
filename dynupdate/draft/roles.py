"""Guesses from a column's name what it is for."""

import re
from collections.abc import Sequence

from dynupdate.scoring.columns import key_of

# Known only after the patient arrived. A predictor wrongly left out costs little; one of these wrongly kept ruins it.
_AFTERWARDS = (
    r"outcome|death|dead|died|deceas|mortal|surviv|alive|vital|status|event|censor|follow|contact|discharg|readmi"
    r"|relaps|recurr|complicat|expir|endpoint|postop|post op|stay|target|true risk|failure (day|time|date)"
    r"|last seen|^y$"
    r"|\b(fu|futime|fustat|los|os|dfs|pfs|dod|tte|label|post|time|days|dies|die|mort|dth|cause|result|end)\b"
)
_IDENTIFYING = r"\b(id|mrn|nhs|ssn|name|surname|address|postcode|zip|phone|email|dob|birth|unnamed|notes?)\b|^index$"
_CALENDAR = r"\b(date|dt|year|yr|month|quarter|period)\b"
# For each role, names from the surest to the least.
_ROLES = {
    "id": (r"^id$", r"^(patient|pat|pt|subject|record|case|study|person) ?(id|no|number|key)$", r"\b(id|mrn)\b"),
    "date": (r"^date$", r"(admi|surg|operat|proced|transplant|\btx|diagnos|enrol|random|index|arriv|visit|entry)", ""),
    "outcome": (r"^outcome$", r"^(y|event|label|target)$", r"outcome|death|dead|died|mort|event", r"status"),
    "event_date": (r"death|died|dod|event",),
    "last_contact": (r"last|contact|follow|censor",),
    "days": (r"(follow|surv|\bfu\b).*days|days.*(follow|surv|\bfu\b)",),
}


def words_of(header: str) -> str:
    """`diedAt30d` and `died_at_30d` both give "died at 30 d"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)", " ", header)
    return " ".join(re.split(r"[\W_]+", key_of(spaced))).strip()


def is_afterwards(header: str) -> bool:
    return bool(re.search(_AFTERWARDS, words_of(header)))


def why_not_a_predictor(header: str) -> str | None:
    if is_afterwards(header):
        return "its name suggests an outcome or follow-up"
    if re.search(_IDENTIFYING, words_of(header)):
        return "its name suggests that it identifies a patient"
    return "it is calendar time" if re.search(_CALENDAR, words_of(header)) else None


def guess(role: str, headers: Sequence[str]) -> str | None:
    """The one header that fits best, if there is no rival."""
    for pattern in _ROLES[role]:
        if found := [header for header in headers if re.search(pattern, words_of(header))]:
            return found[0] if len(found) == 1 else None
    return None
