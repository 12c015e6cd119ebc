"""Describes a domain of operators. `python3 -m air FILE.py` turns it into a DomainSpec.

docs/reference/operator-descriptions.md is the reference.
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
