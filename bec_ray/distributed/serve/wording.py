"""Answers in the page's words: its fields' labels in place of keywords."""

import re
from typing import Any

from bec_ray.core.errors import reworded
from bec_ray.distributed.serve.keywords import FIELDS

_SENTENCES = ("error", "reason", "summary", "notes", "failures", "shot")


def for_page(route: str, values: dict[str, Any]) -> dict[str, Any]:
    """`values` reworded, with the `fields` that an error names, for the page to offer."""
    labels = {name: f"“{each.label}”" for name, each in FIELDS[route].items()}

    def worded(value: Any) -> Any:
        match value:
            case str():
                # A value of the wrong type is reported as "keyword: cause".
                text = re.sub(r"^(\w+)(?=: input should)", r"`\1`", value)
                text = re.sub(r"(?<=”) NAME\b", "", reworded(text, labels))
                return re.sub(
                    r"\b([Pp])ass (?=“)", lambda p: "Set " if p[1] == "P" else "set ", text
                )
            case list():
                return list(map(worded, value))
            case dict():
                return value | {key: worded(value[key]) for key in _SENTENCES if key in value}
        return value

    values = worded(values)
    causes = " ".join([values.get("error", ""), *values.get("failures", ())])
    named = (name for name, label in labels.items() if label in causes)
    return values | {"fields": list(dict.fromkeys([*values.get("choices", ()), *named]))}
