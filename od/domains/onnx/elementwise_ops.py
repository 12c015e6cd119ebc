"""Operators that work on each element alone."""

from checking import like_input
from declaring import NUMBER, Arg, operator

operator("Relu", 6, "x, or 0 where x is negative", like_input, Arg("X", NUMBER, "the input"))
