"""The one rule by which labels are joined when they are not spelled alike.

Spreadsheets and float columns turn `06001` into `6001`, `20246` into `20246.0` and `4120.10` into
`4120.1`, and people vary the case and spacing of names.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from rnmf.core.labels import JOINT, Labels

MOST_QUOTED = 5

_WORD = re.compile(r"[^\W\d_]{3}")
_NUMBER = re.compile(r"(-?)(0{0,40})([0-9]{1,40})(?:\.([0-9]{0,40}?)0{0,40})?")
_EXPONENT = re.compile(r"[1-9](\.[0-9]{1,14})?e\+(0[0-9]|1[0-4])")
"""As R writes 100000. A spreadsheet's 1.2E+12 has lost digits, and joins nothing."""
_PADDED_FRACTION = re.compile(r"-?[0-9]+\.0+[1-9]")


def match_spellings(given: Iterable[str], known: Labels) -> dict[str, str]:
    """Give the known label for each given one that spells it differently.

    Two labels match only if neither source has another that could be meant, so `007` and `7` in
    one source stay apart, and join nothing but their exact namesakes.
    """
    labels, exact = frozenset(given), _as_set(known)
    if labels <= exact:
        return {}
    keys, by_key = {label: _key(label) for label in labels}, _by_key(known)
    uses = Counter(keys.values())
    return {
        label: match
        for label in sorted(labels - exact)
        if uses[keys[label]] == 1
        and (match := by_key.get(keys[label]))
        and _explains_zeros(label, match, _narrowest(labels))
        and _explains_zeros(match, label, _narrowest(exact))
    }


def respell(labels: Labels, matches: Mapping[str, str]) -> Labels:
    return tuple(matches.get(label, label) for label in labels) if matches else labels


def spell_like(labels: Labels, known: Labels) -> Labels:
    """Give `labels` with each one that matches a known label spelled as that."""
    return labels if labels == known else respell(labels, match_spellings(labels, known))


def describe_matches(matches: Mapping[str, str], what: str) -> list[str]:
    """Give the warning that reports a join, if there was one. `what` names the given labels."""
    if not matches:
        return []
    pairs = [f"{label!r} with {match!r}" for label, match in matches.items()]
    more = f" and {len(pairs) - MOST_QUOTED:,} more" * (len(pairs) > MOST_QUOTED)
    shown = ", ".join(pairs[:MOST_QUOTED])
    return [f"{what} were joined with labels that are spelled differently: {shown}{more}."]


def group_spellings(labels: Labels) -> dict[str, str]:
    """Give a key for each label of one source. Those that share one are the same label.

    Within a source leading zeros are meant. So are the trailing ones of `4.10` beside `4.1`,
    unless a label such as `4.01` shows that fractions have a fixed width.
    """
    fixed_width = any(map(_PADDED_FRACTION.fullmatch, labels))
    return {label: _key(label, leading=False, trailing=fixed_width) for label in labels}


def _key(label: str, *, leading: bool = True, trailing: bool = True) -> str:
    """Give what a label's spellings share, with or without their leading and trailing zeros."""
    if label.isdigit():
        return (label.lstrip("0") or "0") if leading else label
    if JOINT in label:
        parts = label.split(JOINT)
        return JOINT.join(_key(part, leading=leading, trailing=trailing) for part in parts)
    label = " ".join(unicodedata.normalize("NFC", label).split())
    if _EXPONENT.fullmatch(label) and float(label).is_integer():
        return str(int(float(label)))
    if number := _NUMBER.fullmatch(label):
        sign, zeros, whole, fraction = number.groups()
        if fraction and not trailing:
            return label
        return sign + zeros * (not leading) + whole + (f".{fraction}" if fraction else "")
    # Codes such as aB3x or 1a keep their letter case.
    is_name = " " in label or label.islower() or label.isupper() or label.istitle()
    return label.casefold() if is_name and _WORD.search(label) else label


def _explains_zeros(label: str, other: str, narrowest: int) -> bool:
    """Whether padding explains the zeros that `label` has over `other`: not in 2, 10 and 007."""
    digits, others = (len(each.partition(".")[0]) for each in (label, other))
    return not label.startswith("0") or digits <= max(others, narrowest) or JOINT in label


@lru_cache(maxsize=8)
def _narrowest(labels: frozenset[str]) -> int:
    wholes = (label.partition(".")[0] for label in labels)
    return min(map(len, filter(str.isdigit, wholes)), default=0)


@lru_cache(maxsize=8)
def _as_set(labels: Labels) -> frozenset[str]:
    return frozenset(labels)


@lru_cache(maxsize=8)
def _by_key(known: Labels) -> dict[str, str | None]:
    """Give the one label that has each key, or None where several have."""
    labels: dict[str, str | None] = {}
    for label in known:
        key = _key(label)
        labels[key] = None if key in labels else label
    return labels
