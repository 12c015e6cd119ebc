"""The fixed vocabularies. A DomainSpec holds their members by name, never by number."""

from enum import Enum, auto


class PrimeType(Enum):
    """The type of one element.

    `INT_S8` to `INT_S64` are signed, and `INT_U8` to `INT_U64` unsigned. A complex type is named
    for the width of each part, so `COMPLEX_32` is NumPy's `complex64` and `COMPLEX_64` is
    `complex128`. `VOID` stands for no value.
    """

    BOOL = auto()
    INT_S8 = auto()
    INT_U8 = auto()
    INT_S16 = auto()
    INT_U16 = auto()
    INT_S32 = auto()
    INT_U32 = auto()
    INT_S64 = auto()
    INT_U64 = auto()
    FLOAT_16 = auto()
    BFLOAT_16 = auto()
    FLOAT_32 = auto()
    FLOAT_64 = auto()
    COMPLEX_32 = auto()
    COMPLEX_64 = auto()
    VOID = auto()


class TypeTrait(Enum):
    """The kind of a declared type. Only operators on arrays and primitives can run.

    Attributes:
        PRIMITIVE: One element.
        POINTER: The address of a value of another type.
        ARRAY: A tensor.
        RECORD: Named fields, in order.
        SIGNATURE: The type of a function.
    """

    PRIMITIVE = auto()
    POINTER = auto()
    ARRAY = auto()
    RECORD = auto()
    SIGNATURE = auto()


class AttrType(Enum):
    """The type of an attribute's value.

    Attributes:
        BOOL: A bool. A call may also pass 0 or 1.
        INT: An integer of 64 bits.
        FLOAT: A float. A call may also pass an integer.
        STRING: A string.
        INTS: A list of integers.
        FLOATS: A list of floats. A call may also pass a list of integers.
        STRINGS: A list of strings.
        PRIME_TYPE: A `PrimeType`. A call may pass its name, such as `"float32"`.
        TENSOR: A constant tensor, which a rule reads like an `Argument`. It can't have a default.
        GRAPH: A subgraph, as in ONNX's `If`. A rule sees only that it is there. It can't have a
            default.
    """

    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    STRING = auto()
    INTS = auto()
    FLOATS = auto()
    STRINGS = auto()
    PRIME_TYPE = auto()
    TENSOR = auto()
    GRAPH = auto()


class OprCat(Enum):
    """The category of an operator's node in a compiler.

    An operator that sets none gets the first of these that its properties imply.

    Attributes:
        ENTRY: The entry of a function. The property `ENTRY` implies it.
        CALL: A call. The property `CALL` implies it.
        CFLOW: Control flow. `SCF`, `NON_SCF` and `END_BB` imply it.
        LDST: A load or a store. `LOAD` and `STORE` imply it.
        PRAGMA: A directive. `NOT_EXEC` without `EXPR` implies it.
        STMT: Another statement. The property `STMT` implies it.
        EXPR: An expression, which is the default.
    """

    ENTRY = auto()
    PRAGMA = auto()
    CFLOW = auto()
    LDST = auto()
    STMT = auto()
    EXPR = auto()
    CALL = auto()


class OprProp(Enum):
    """A property of an operator's node in a compiler.

    Every operator needs at least one, and `EXPR` suits one that computes tensors. einloom refuses
    properties that contradict each other, such as `LOAD` and `STORE`, and derives the default
    `OprCat` from them. It copies them into the generated C++ as bits. What they mean beyond that is
    up to your compiler.
    """

    EX_CHILD = auto()
    ENTRY = auto()
    RET_VAR = auto()
    SCF = auto()
    NON_SCF = auto()
    END_BB = auto()
    LEAF = auto()
    STMT = auto()
    EXPR = auto()
    STORE = auto()
    LOAD = auto()
    CALL = auto()
    COMPARE = auto()
    BOOLEAN = auto()
    NOT_EXEC = auto()
    SYM = auto()
    TYPE = auto()
    LABEL = auto()
    OFFSET = auto()
    VALUE = auto()
    FLAGS = auto()
    FIELD_ID = auto()
    CONST_ID = auto()
    BARRIER = auto()
    PREFETCH = auto()
    ATTR = auto()
    ACC_TYPE = auto()
    PREG = auto()
    LIB_CALL = auto()
