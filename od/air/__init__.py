"""Describes a domain, which is a named set of operators with their types, rules and bodies.

A description is a Python file that calls `CREATE_DOMAIN`, `REGISTER_TY` and `REGISTER_OP`.
`einloom domain register FILE.py` runs it and registers the domain, and `python3 -m air FILE.py`
prints the domain as JSON.

These functions and their entries' methods don't raise an exception for a wrong value. They record
the fault with its file and line, so that one run reports every fault.

`Context`, `Argument`, `Attributes`, `Shape`, `Array` and `WholeArray` are for annotating rules and
bodies. You never construct them.
"""

from air._domain import CREATE_DOMAIN, DomainDescEntry
from air._enums import AttrType, OprCat, OprProp, PrimeType, TypeTrait
from air._loops import reorder_sums
from air._onnx import Opset
from air._operators import REGISTER_OP, OpDescEntry
from air._rules import (
    UNKNOWN,
    Argument,
    Array,
    Attributes,
    Context,
    Shape,
    TypeRule,
    WholeArray,
    is_known,
)
from air._stand_in import numpy
from air._types import (
    REGISTER_TY,
    ArrayType,
    ArrayTypeDescEntry,
    PointerTypeDescEntry,
    PrimeTypeDescEntry,
    RecordTypeDescEntry,
    SignatureTypeDescEntry,
    TypeDescEntry,
)

__all__ = [
    "CREATE_DOMAIN",
    "REGISTER_OP",
    "REGISTER_TY",
    "UNKNOWN",
    "Argument",
    "Array",
    "ArrayType",
    "ArrayTypeDescEntry",
    "AttrType",
    "Attributes",
    "Context",
    "DomainDescEntry",
    "OpDescEntry",
    "OprCat",
    "OprProp",
    "Opset",
    "PointerTypeDescEntry",
    "PrimeType",
    "PrimeTypeDescEntry",
    "RecordTypeDescEntry",
    "Shape",
    "SignatureTypeDescEntry",
    "TypeDescEntry",
    "TypeRule",
    "TypeTrait",
    "WholeArray",
    "is_known",
    "numpy",
    "reorder_sums",
]
