"""What a column's name suggests. Each pattern is matched against the name's words, and none is proof."""

import re

from dynupdate.scoring.columns import key_of

# For a role, names from the likeliest to the least.
IDS = (
    r"^id$",
    r"^(patient|pat|pt|p|u?subj(ect)?|record|case|study|person) ?(id|no|nr|num|number|key)$",
    r"\b(id|mrn)\b|^(patient|subject)$",
)
ARRIVAL = r"admi|surg|operat|proced|transplant|\btx|\bdx|diag|enrol|random|index|arriv|visit|entry|start|accept"
DEATH = r"death|dead|died|deceas|expired|\b(dod|dth)\b"
STATUSES = (
    r"^outcome$",
    rf"{DEATH}|mort|vital",
    r"stat(us)?\b|outcome|event|\bcens|alive|surviv|^(y|label|target|delta|os|dfs|pfs)$",
    r"recur|relaps|readmi|complicat|endpoint",
)
TIMES = (
    r"follow|surv|lenfol|\bfu(p|time)?\b",
    r"time$|^time\b|stop$|\b(tte|os|dfs|pfs)\b|^(days|months|years|duration)( to .*)?$|^t$",
    rf"({DEATH}|event|obs).*\b(days|months|years)\b",
)
ENDS = (r"last|contact|follow|censor|\b(fu|end|exit|stop)\b", rf"{DEATH}|event|status|outcome")
UNITS = {"days": r"days?\b", "months": r"months?\b|\b(mo|mos|mm|mths?)\b", "years": r"years?\b|\b(yrs?|yy)\b"}

OTHER_OUTCOME = r"^outcome|^(died|dead|death|true risk)$"
DATE = r"\b(date|dt|dob|dod)\b"
BIRTH = r"birth|\b(dob|born)\b"
CALENDAR = r"\b(date|dt|year|yr|month|quarter|period)\b"
IDENTIFYING = r"\b(id|mrn|nhs|ssn|name|surname|address|postcode|zip|phone|email|dob|birth|unnamed|notes?)\b|^index$"
CODED = r"\b(site|cent(re|er)|hosp(ital)?|inst|region|surgeon|code)\b"
_BEFOREHAND = (
    r"^age( in)?( years| yrs| months| days)?$|^(prior|prev|previous|history|hx|pre ?op|baseline|family)\b"
    r"|(smok\w*|marital|performance|functional|menopausal|insurance|employment|asa|hiv|er|pr) status"
)
# A predictor wrongly left out costs little; one of these wrongly kept ruins the model.
_AFTERWARDS = "|".join(
    [
        *STATUSES,
        *TIMES,
        r"contact|discharg|postop|stay|true risk|failure (day|time|date)|^last\b|last seen|autops|\btstart\b",
        r"\b(los|dc|disch|post|after|final|time|days|dies|die|cause|result|end)\b",
        r"\d (d|m|y|w|wk|mo|yr|(day|week|month|year)s?)$|\b(day|week|month) \d",
    ]
)


def words_of(header: str) -> str:
    """`diedAt30d` and `died_at_30d` both give "died at 30 d"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)", " ", header)
    return " ".join(re.split(r"[\W_]+", key_of(spaced))).strip()


def suggests(header: str, pattern: str) -> bool:
    return bool(re.search(pattern, words_of(header)))


def is_afterwards(header: str) -> bool:
    """Whether the column seems to be known only after the patient arrived."""
    return suggests(header, _AFTERWARDS) and not suggests(header, _BEFOREHAND)
