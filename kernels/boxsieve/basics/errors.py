"""The errors that boxsieve raises on purpose."""

from collections.abc import Callable
from string import Template

Spelling = Callable[[str, str], str]
"""Writes a field's name, and its value unless that is "", as a user would type them."""


def as_keyword(name: str, value: str) -> str:
    return f"{name}={value}" if value else name


class _Cure(Template):
    braceidpattern = "[^}]+"


class InvalidInput(ValueError):
    """An argument is wrong. The message names it, what arrived and the cure.

    Attributes:
        field: The argument at fault, where the message opens with it; otherwise None.
        cure: What to do instead, or "" where the message leaves nothing to add.
    """

    def __init__(self, problem: object = "", *, field: str | None = None, cure: str = "") -> None:
        """`cure` mentions a field as `$name` or `${name=value}`, so a caller's text belongs in `problem`."""
        self.field, self._problem, self._cure = field, str(problem), cure
        self.cure = self._worded_cure(as_keyword)
        super().__init__(self.worded(as_keyword))

    def worded(self, spell: Spelling) -> str:
        """The message, for a user who sets fields by flags or in a file."""
        subject = "" if self.field is None else f"{spell(self.field, '')} "
        return subject + self._problem + (f"; {self._worded_cure(spell)}" if self._cure else "")

    def _worded_cure(self, spell: Spelling) -> str:
        cure = _Cure(self._cure)
        return cure.safe_substitute(
            {mention: spell(*mention.partition("=")[::2]) for mention in cure.get_identifiers()}
        )


class ResultTooLarge(InvalidInput):
    """The answer would pass the limit on a result's size, and was not allocated."""


class Cancelled(Exception):
    """The call was stopped through its `Cancellation`."""


class DeviceUnavailable(RuntimeError):
    """CUDA was asked for and cannot be used. The message says why."""
