"""What a column's name suggests: an identifier, a time, an event, or a flag for censoring."""

import re

_IDENTIFIERS = {"id", "identifier", "mrn", "uuid", "pid", "seqn", "usubjid", "subjid"}
_UNITS_OF_STUDY = {"patient", "subject", "participant", "person", "case", "record", "sample"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code", "key"}
_TIMES = {"time", "futime", "days", "weeks", "months", "years", "duration", "survival", "followup"}
_EVENTS = {"event", "status", "died", "dead", "death", "relapse", "relapsed", "observed"}
_ENDPOINTS = {"os", "pfs", "pfi", "dfs", "dfi", "rfs", "efs", "dss", "dmfs"}
_ENTRIES = {"entry", "start", "tstart"}
_FILLERS = {"is", "to", "follow", "up", "overall"}
_NO_EVENT = {"censored", "cnsr", "alive", "living", "survived"}
_NEGATIONS = {"no", "not", "non", "none", "never", "without"}
_ABSENCES = {"absent", "negative", "normal", "healthy", "benign", "control", "survivor", "free"}
_EITHER = {"cens", "censor", "censoring"}  # published data sets use these both ways


def words_of(name: str) -> list[str]:
    """The lower-case words and numbers in a name, which may be in snake case or camel case."""
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", name)]


def is_identifier_name(name: str) -> bool:
    """Whether a column is named like an identifier."""
    words = words_of(name)
    joined = "".join(words).removesuffix("id")
    is_numbered = bool(words) and words[0] in _UNITS_OF_STUDY and set(words[1:]) <= _NUMBER_WORDS
    return is_numbered or joined in _UNITS_OF_STUDY or bool(_IDENTIFIERS & set(words))


def says_no_event(text: str) -> bool:
    """Whether a name or a label, such as "censored" or "Alive", means that no event was seen."""
    words = set(words_of(text))
    return bool(words & _NO_EVENT) and not words & {"not", "non", "no"}


def says_absence(level: str) -> bool:
    """Whether an outcome's level, such as "survived" or "no relapse", is the lack of something."""
    words = set(words_of(level))
    return bool(words & (_NO_EVENT | _ABSENCES)) != bool(words & _NEGATIONS)


def is_time_name(name: str) -> bool:
    return bool(set(words_of(name)) & _TIMES)


def are_alike(first: str, second: str) -> bool:
    """Whether two names may be those of one quantity, as `cost` and `log_cost` may."""
    shorter, longer = sorted((set(words_of(first)), set(words_of(second))), key=len)
    shared = {word for word in shorter & longer if len(word) > 2}
    return bool(shared or shorter <= longer) or (is_time_name(first) and is_time_name(second))


def may_say_no_event(name: str) -> bool:
    """Whether a flag of this name marks events in some studies, and censoring in others."""
    return bool(set(words_of(name)) & _EITHER)


def is_event_of(flag: str, time: str) -> bool:
    """Whether the names pair up as an event and its time, as `OS` and `OS.time` do."""
    words, time_words = set(words_of(flag)), set(words_of(time))
    markers = _EVENTS | _NO_EVENT | _EITHER
    is_marked = words & (markers | (_ENDPOINTS & time_words))
    return bool(time_words & _TIMES and is_marked and words <= markers | time_words | _FILLERS)


def may_be_event_of(flag: str, time: str) -> bool:
    """Whether one name is a time's, and the other any event's or the first's without its unit."""
    words, time_words = set(words_of(flag)), set(words_of(time))
    is_marked = words & (_EVENTS | _NO_EVENT | _EITHER) or words == time_words - _TIMES
    return bool(time_words & _TIMES and words and is_marked)


def is_time_of(time: str, flag: str) -> bool:
    """Whether one name is an event's, and the other that of the time to it."""
    words, flag_words = set(words_of(time)), set(words_of(flag))
    is_event = flag_words & (_EVENTS | _ENDPOINTS | _NO_EVENT)
    return bool(
        words & _TIMES and is_event and words - _TIMES <= flag_words | _ENDPOINTS | _FILLERS
    )


def is_entry_of(entry: str, time: str) -> bool:
    """Whether the names pair up as a start and an end, as `entry_age` and `exit_age` do."""
    words = set(words_of(entry))
    return bool(words & _ENTRIES) and words - _ENTRIES <= {*words_of(time), *_FILLERS, "at", "time"}
