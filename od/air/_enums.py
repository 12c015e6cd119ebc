"""The fixed vocabularies. A DomainSpec holds their members by name, never by number."""

from enum import Enum, auto


class PrimeType(Enum):
    """The type of one element. A complex type is named for the width of each of its parts."""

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
    """The kind of a declared type."""

    PRIMITIVE = auto()
    POINTER = auto()
    ARRAY = auto()
    RECORD = auto()
    SIGNATURE = auto()


class AttrType(Enum):
    """The values that an attribute takes."""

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
    """The category of an operator's node in a compiler."""

    ENTRY = auto()
    PRAGMA = auto()
    CFLOW = auto()
    LDST = auto()
    STMT = auto()
    EXPR = auto()
    CALL = auto()


class OprProp(Enum):
    """A property of an operator's node in a compiler."""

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
