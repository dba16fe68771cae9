"""Non-fatal results of checks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from foldwise.core.messages import format_examples
from foldwise.core.serializable import Serializable

type Level = Literal["note", "warning"]


@dataclass(frozen=True)
class Finding(Serializable, serialized_name="Finding"):
    """A note or warning about a study."""

    code: str
    """Stable identifier of the type of finding, listed in docs/findings.md."""
    level: Level
    """`warning` if the finding affects the validity of the results."""
    text: str
    names: list[str] = field(default_factory=list)
    """All affected samples or features; `text` does not repeat them."""
    answer: str = ""
    """The authors' answer, from the study's `acknowledge`."""

    def __str__(self) -> str:
        if not self.names:
            return self.text
        return f"{self.text.rstrip('.')}: {format_examples(self.names)}"


def attach_answers(findings: Iterable[Finding], answers: Mapping[str, str]) -> list[Finding]:
    """Return `findings`, each with the entry of `answers` for its code."""
    return [replace(finding, answer=answers.get(finding.code, "")) for finding in findings]
