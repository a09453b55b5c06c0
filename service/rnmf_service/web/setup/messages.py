"""The readers' messages, with the fields that they ask for called as the forms call them."""

import re
from collections.abc import Mapping

_FURTHER_EXAMPLES = re.compile(
    r"(\([^;]+ line \d+, [^;]+; [^;]+ line \d+, [^;]+); .+\)(?=\. [A-Z])"
)
_ASKED_FOR = r"(?:(?<=[Gg]ive )|(?<=[Gg]ive it as )|(?<=See )|(?<=[Ss]et ))[a-z_]+\b"
_OPENING = r"^[a-z_]+(?= (?:is needed|needs|does not go|must|or else))"
_WITH_UNDERSCORES = r"(?<![\w'\"./-])[a-z]+(?:_[a-z]+)+(?![\w'\":]|\.\w)"
_FIELD = re.compile(f"{_ASKED_FOR}|{_OPENING}|{_WITH_UNDERSCORES}")
_NEXT_IN_LIST = re.compile(r"(?:(?<=”, )|(?<=” and )|(?<=” or ))[a-z_]+\b")


def in_plain_words(message: str, titles: Mapping[str, str]) -> str:
    def retitle(match: re.Match[str]) -> str:
        return f"“{titles[match[0]]}”" if match[0] in titles else match[0]

    message = _FIELD.sub(retitle, _FURTHER_EXAMPLES.sub(r"\1, and others)", message))
    while (further := _NEXT_IN_LIST.sub(retitle, message)) != message:
        message = further
    return message
