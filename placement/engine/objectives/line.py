"""The objective line: what a workload must withstand, as space-separated `key=value`."""

import re

from placement.engine.cluster import kinds, wording
from placement.engine.cluster.objects import Key, scaled
from placement.engine.cluster.rules import Value
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError

LONGEST_LINE = 2000
KEYS = ("keep", "recover", "needs", "room")
MAJORITY = "majority"
EVENTUALLY = "eventually"
NO = "no"
STANDING = "standing"
ANY = "any"
_MOST_NEEDS = 20
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_RECOVERY_DAYS = 30
_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"


class Objective(Value, frozen=True):
    """None is a key that the line leaves out, and that takes the workload's default."""

    # A number of pods, a percentage such as "50%", or MAJORITY.
    keep: int | str | None = None
    # Seconds, EVENTUALLY or NO.
    recover: int | str | None = None
    # A blank namespace is that of the workload itself.
    needs: tuple[Key, ...] = ()
    # STANDING if it must recover on nodes that exist, without an autoscaler's help; or ANY.
    room: str | None = None

    def over(self, default: "Objective") -> "Objective":
        keep = default.keep if self.keep is None else self.keep
        recover = default.recover if self.recover is None else self.recover
        # To ask for standing room is to ask for recovery.
        if self.room == STANDING and recover == NO:
            recover = EVENTUALLY
        return Objective(keep, recover, self.needs, self.room)

    def needed_of(self, wanted: int) -> int:
        """How many must be left of so many pods, or members."""
        return wanted // 2 + 1 if self.keep == MAJORITY else scaled(self.keep or 0, wanted, round_up=True)

    @property
    def asks_for_recovery(self) -> bool:
        return self.recover not in (None, NO)


def parse(text: str) -> Objective:
    """Reads a line, or raises PolicyError with the cause."""
    if len(text) > LONGEST_LINE:
        raise PolicyError(f"The objective is longer than {LONGEST_LINE} characters.")
    values: dict[str, str] = {}
    for word in re.sub(r"\s*([=,])\s*", r"\1", text).split():
        key, equals, value = word.partition("=")
        key = key.lower()
        if not equals:
            raise PolicyError(f"{word[:60]!r} is not key=value. An objective reads like: keep=majority recover=10m")
        if key not in KEYS:
            hint = wording.did_you_mean(key, KEYS)
            raise PolicyError(f"{key[:60]!r} is not a key of an objective.{hint} The keys are {', '.join(KEYS)}.")
        if key in values:
            raise PolicyError(f"{key} is given twice.", key)
        values[key] = value
    if not values:
        raise PolicyError("The objective is empty. It reads like: keep=majority recover=10m")
    room = values["room"].lower() if "room" in values else None
    if room not in (None, STANDING, ANY):
        hint = wording.did_you_mean(room or "", [STANDING, ANY])
        raise PolicyError(f"room takes standing or any, not {values['room'][:60]!r}.{hint}", "room")
    if room == STANDING and values.get("recover", "").lower() == NO:
        raise PolicyError("room=standing says where pods recover, and recover=no that they need not.", "room")
    return Objective(
        room=room,
        keep=_keep(values["keep"].lower()) if "keep" in values else None,
        recover=_recover(values["recover"].lower()) if "recover" in values else None,
        needs=_needs(values["needs"]) if "needs" in values else (),
    )


def _keep(text: str) -> int | str:
    if text == MAJORITY:
        return MAJORITY
    if re.fullmatch(r"[0-9]{1,3}%", text) and int(text[:-1]) <= 100:
        return f"{int(text[:-1])}%"
    if re.fullmatch(r"[0-9]+", text):
        return syntax.whole_number("keep", text[:20], least=0)
    hint = wording.did_you_mean(text, [MAJORITY])
    raise PolicyError(f"keep takes a number, a percentage up to 100% or majority, not {text[:60]!r}.{hint}", "keep")


def _recover(text: str) -> int | str:
    if text in (EVENTUALLY, NO):
        return text
    if not re.fullmatch(r"(?:[0-9]{1,7}[dhms])+", text):
        hint = " Give a unit: s, m, h or d." if text.isdecimal() else wording.did_you_mean(text, [EVENTUALLY, NO])
        raise PolicyError(f"recover takes a time such as 10m, eventually or no, not {text[:60]!r}.{hint}", "recover")
    seconds = sum(int(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(r"([0-9]+)([dhms])", text))
    if not 0 < seconds <= _LONGEST_RECOVERY_DAYS * _UNIT_SECONDS["d"]:
        raise PolicyError(f"recover takes from 1s to {_LONGEST_RECOVERY_DAYS}d. For longer, say eventually.", "recover")
    return seconds


def _needs(text: str) -> tuple[Key, ...]:
    needs = []
    for reference in text.removesuffix(",").split(","):
        found = re.fullmatch(rf"(?:({_NAME})/)?([A-Za-z][-A-Za-z0-9.]*)/({_NAME})", reference)
        if not found:
            raise PolicyError(f"needs takes KIND/NAME or NAMESPACE/KIND/NAME, not {reference[:60]!r}.", "needs")
        needs.append(Key(found[1] or "", kinds.from_spelling(found[2]), found[3]))
    if len(needs) > _MOST_NEEDS:
        raise PolicyError(f"needs takes up to {_MOST_NEEDS} workloads.", "needs")
    return tuple(dict.fromkeys(needs))


def format_line(objective: Objective) -> str:
    words = []
    if objective.keep is not None:
        words.append(f"keep={objective.keep}")
    if objective.recover is not None:
        recover = objective.recover
        words.append(f"recover={_format_seconds(recover) if isinstance(recover, int) else recover}")
    if objective.needs:
        words.append("needs=" + ",".join(str(key).lstrip("/") for key in objective.needs))
    if objective.room is not None:
        words.append(f"room={objective.room}")
    return " ".join(words)


def _format_seconds(seconds: int) -> str:
    text = ""
    for unit, length in _UNIT_SECONDS.items():
        amount, seconds = divmod(seconds, length)
        text += f"{amount}{unit}" if amount else ""
    return text
