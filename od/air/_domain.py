"""The declaration of the domain itself."""

from typing import Self

from air import _record
from air._faults import caller
from air._ir import Json


class DomainDescEntry:
    """The domain that all the types and operators of a description belong to.

    Constructing one is the same as calling `CREATE_DOMAIN`.

    Args:
        domain_name: The name, as in `signal` of `signal.DIFFERENCE`.
        domain_id: A number from 0 to 47 that no other registered domain has. An opcode is
            `domain_id << 10 | number`.
    """

    def __init__(self, domain_name: str, domain_id: int) -> None:
        self._place = caller()
        self._spec: Json = {
            "name": _record.text(domain_name, "a domain's name"),
            "id": _record.count(domain_id, "a domain's id") or 0,
            "place": self._place.json(),
        }
        first = _record.current.domain
        if first is None:
            _record.current.domain = self
        else:
            _record.report(
                f"a domain was already created at {first._place}", "give each a file of its own"
            )

    def description(self, desc: str) -> Self:
        """Says what the domain is for, for listings and the generated reference.

        Args:
            desc: The text.

        Returns:
            This entry.
        """
        self._spec["description"] = _record.text(desc, "a description")
        return self


def CREATE_DOMAIN(domain_name: str, domain_id: int) -> DomainDescEntry:
    """Names the domain. Call it once, before or after the other declarations.

    Args:
        domain_name: The name, as in `signal` of `signal.DIFFERENCE`.
        domain_id: A number from 0 to 47 that no other registered domain has. An opcode is
            `domain_id << 10 | number`.

    Returns:
        The domain's entry.
    """
    return DomainDescEntry(domain_name, domain_id)
