"""The declaration of the domain itself."""

from typing import Self

from air import _record
from air._faults import caller
from air._ir import Json


class DomainDescEntry:
    """The domain that all the types and operators of a description belong to."""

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
        self._spec["description"] = _record.text(desc, "a description")
        return self


def CREATE_DOMAIN(domain_name: str, domain_id: int) -> DomainDescEntry:
    """Names the domain. The id, from 0 to 47, is the upper part of its opcodes."""
    return DomainDescEntry(domain_name, domain_id)
