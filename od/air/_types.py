"""The declarations of types: one class of entry for each trait."""

from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, Self, overload

from air import _ir, _record
from air._enums import PrimeType, TypeTrait
from air._faults import caller
from air._ir import Json


class TypeDescEntry:
    """A named type of the domain. Use `REGISTER_TY`, which makes the subclass for a trait.

    Args:
        type_name: An ASCII identifier that no other type of the domain has.
    """

    _trait: ClassVar[TypeTrait] = TypeTrait.ARRAY

    def __init__(self, type_name: str) -> None:
        self._spec: Json = {
            "name": _record.text(type_name, "a type's name"),
            "trait": self._trait.name,
            "place": caller().json(),
        }
        _record.current.types.append(self)

    def description(self, desc: str) -> Self:
        """Says what the type is for, for listings and the generated reference.

        Args:
            desc: The text.

        Returns:
            This entry.
        """
        self._spec["description"] = _record.text(desc, "a description")
        return self

    def get_name(self) -> str:
        """Returns the name that the type was declared with."""
        return str(self._spec["name"])

    def _set_prime_types(self, types: Collection[object]) -> Self:
        checked = {
            _record.instance(each, PrimeType, "an element type", "PrimeType.FLOAT_32")
            or PrimeType.FLOAT_32
            for each in types
        }
        # In the enum's order, since that of a set differs from run to run.
        self._spec["prime_types"] = [_ir.prime_type(each) for each in PrimeType if each in checked]
        return self

    def _add_member(self, name: str, type: "TypeDescEntry") -> Self:
        member = {"name": _record.text(name, "a member's name"), "type": name_of(type)}
        self._spec.setdefault("members", []).append(member)
        return self


def name_of(type: object) -> str:
    """The name by which others refer to a type. What is not a type is reported and replaced."""
    entry = _record.instance(type, TypeDescEntry, "a type", "what REGISTER_TY returns")
    return (entry or ArrayTypeDescEntry(f"refused_{len(_record.current.faults)}")).get_name()


class ArrayTypeDescEntry(TypeDescEntry):
    """A tensor type. It allows any element type and any shape until you restrict them.

    ```python
    points = REGISTER_TY("points", TypeTrait.ARRAY).set_dim([None, 3])
    ```
    """

    def set_elem_type(self, type: PrimeType | Collection[PrimeType]) -> Self:
        """Restricts the element type.

        Args:
            type: One `PrimeType`, or a list, tuple or set of those allowed. It may not be empty.

        Returns:
            This entry.
        """
        types = type if isinstance(type, list | tuple | set | frozenset) else [type]
        if not types:
            _record.report("no element type is listed", "to allow any, leave out set_elem_type")
        return self._set_prime_types(types)

    def set_dim(self, dims: Sequence[int | None]) -> Self:
        """Fixes the rank, and any of the sizes.

        Args:
            dims: A list or tuple with a size for each axis. `None` or -1 allows any size.

        Returns:
            This entry.
        """
        if isinstance(dims, list | tuple) and all(_is_size(size) for size in dims):
            self._spec["dims"] = {"sizes": [str(-1 if size is None else size) for size in dims]}
        else:
            _record.report("set_dim takes a list of sizes", "such as [2, 3], or [None, 3]")
        return self


def _is_size(size: object) -> bool:
    return size is None or (type(size) is int and abs(size) < 2**63)


ArrayType = ArrayTypeDescEntry
"""Another name for `ArrayTypeDescEntry`."""


class PrimeTypeDescEntry(TypeDescEntry):
    """One element, which an operator receives as an array with no axes."""

    _trait = TypeTrait.PRIMITIVE

    def set_elem_type(self, type: PrimeType) -> Self:
        """Sets the element's type.

        Args:
            type: One `PrimeType`.

        Returns:
            This entry.
        """
        return self._set_prime_types([type])


class PointerTypeDescEntry(TypeDescEntry):
    """The address of a value of another type."""

    _trait = TypeTrait.POINTER

    def set_target(self, type: TypeDescEntry) -> Self:
        """Sets the type that the pointer points to.

        Args:
            type: An entry from `REGISTER_TY`.

        Returns:
            This entry.
        """
        self._spec["target"] = name_of(type)
        return self


class RecordTypeDescEntry(TypeDescEntry):
    """Named fields, in order."""

    _trait = TypeTrait.RECORD

    def add_field(self, name: str, type: TypeDescEntry) -> Self:
        """Appends a field.

        Args:
            name: The field's name.
            type: Its type, an entry from `REGISTER_TY`. A record may refer to itself only through a
                pointer.

        Returns:
            This entry.
        """
        return self._add_member(name, type)


class SignatureTypeDescEntry(TypeDescEntry):
    """The type of a function."""

    _trait = TypeTrait.SIGNATURE

    def add_param(self, name: str, type: TypeDescEntry) -> Self:
        """Appends a parameter.

        Args:
            name: The parameter's name.
            type: Its type, an entry from `REGISTER_TY`.

        Returns:
            This entry.
        """
        return self._add_member(name, type)

    def set_result(self, type: TypeDescEntry) -> Self:
        """Sets the type that the function returns.

        Args:
            type: An entry from `REGISTER_TY`.

        Returns:
            This entry.
        """
        self._spec["target"] = name_of(type)
        return self


_CLASSES: dict[TypeTrait, type[TypeDescEntry]] = {
    TypeTrait.ARRAY: ArrayTypeDescEntry,
    TypeTrait.PRIMITIVE: PrimeTypeDescEntry,
    TypeTrait.POINTER: PointerTypeDescEntry,
    TypeTrait.RECORD: RecordTypeDescEntry,
    TypeTrait.SIGNATURE: SignatureTypeDescEntry,
}


@overload
def REGISTER_TY(type_name: str, trait: Literal[TypeTrait.ARRAY]) -> ArrayTypeDescEntry: ...
@overload
def REGISTER_TY(type_name: str, trait: Literal[TypeTrait.PRIMITIVE]) -> PrimeTypeDescEntry: ...
@overload
def REGISTER_TY(type_name: str, trait: Literal[TypeTrait.POINTER]) -> PointerTypeDescEntry: ...
@overload
def REGISTER_TY(type_name: str, trait: Literal[TypeTrait.RECORD]) -> RecordTypeDescEntry: ...
@overload
def REGISTER_TY(type_name: str, trait: Literal[TypeTrait.SIGNATURE]) -> SignatureTypeDescEntry: ...
def REGISTER_TY(type_name: str, trait: TypeTrait) -> TypeDescEntry:
    """Adds a type to the domain.

    Args:
        type_name: An ASCII identifier that no other type of the domain has.
        trait: The kind of type, such as `TypeTrait.ARRAY`.

    Returns:
        An entry of the class for that trait, such as `ArrayTypeDescEntry`. Its methods complete the
        type, and `OpDescEntry.add_arg` takes it.
    """
    checked = _record.instance(trait, TypeTrait, "a type's trait", "TypeTrait.ARRAY")
    return _CLASSES[checked or TypeTrait.ARRAY](type_name)
