"""The types and checks that this domain's descriptions share."""

from math import prod

from declaring import Arg, tensor_of

from air import Argument, ArrayTypeDescEntry, Context, PrimeType

BYTE = tensor_of("byte", [PrimeType.INT_S8, PrimeType.INT_U8])
INT32 = tensor_of("int32", [PrimeType.INT_S32])
SINGLE = tensor_of("single", [PrimeType.FLOAT_32])


def optional(name: str, kind: ArrayTypeDescEntry, description: str) -> Arg:
    return Arg(name, kind, description, optional=True)


def late(name: str, kind: ArrayTypeDescEntry, description: str) -> Arg:
    """A required input after an optional one, which only the rule can demand: see `needed`."""
    return optional(name, kind, f"{description}; it is required")


def needed(arg: Argument, name: str) -> None:
    assert arg is not None, f"{name} is required"


def by_column(arg: Argument, columns: int, name: str) -> None:
    """It may be left out."""
    if arg is not None:
        assert prod(arg.get_shape()) == 1 or arg.get_shape() == [columns], (
            f"{name} must have one element, or one for each column"
        )


def set_types(ctx: Context, element: PrimeType) -> None:
    for result in range(ctx.get_res_num()):
        ctx.set_out_elem_type(element, result)
