"""The declaration of an operator. Its rule and body are translated once the whole file has run."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import NamedTuple, Self

from air import _ir, _record, _types
from air._enums import AttrType, OprCat, OprProp, PrimeType
from air._faults import Place, Refusal, caller, describe
from air._ir import Json
from air._rules import Argument, Attributes, Context, TypeRule
from air._source import Function, captures, unwrap
from air._types import TypeDescEntry


class Attached(NamedTuple):
    """A rule or a body."""

    function: Function | None  # None if it was refused.
    name: str
    place: Place
    captured: dict[str, object]  # What its outer variables held when it was attached.


class OpDescEntry:
    """One version of an operator. Constructing one is the same as calling `REGISTER_OP`.

    An operator needs `description`, `set_arg_num`, at least one `add_prop`, and either
    `type_and_shape_inference` or `einsum`. To run, it needs `body` or `einsum`. Each method returns
    the entry, so that calls chain.

    Args:
        name: The name that calls use. It must be an ASCII identifier.
        display_name: A name for listings. By default it is the operator's name.
    """

    def __init__(self, name: str, display_name: str | None = None) -> None:
        self._spec: Json = {"name": _record.text(name, "an operator's name")}
        if display_name is not None:
            self._spec["display_name"] = _record.text(display_name, "a display name")
        self._spec["place"] = caller().json()
        self._rule: Attached | None = None
        self._body: Attached | None = None
        # The number of arguments is a guess, to be made when all of them have been added.
        self._arg_num_refused = False
        _record.current.operators.append(self)

    def description(self, desc: str) -> Self:
        """Says what the operator does, for listings and the generated reference.

        Every operator needs a description.

        Args:
            desc: The text.

        Returns:
            This entry.
        """
        self._spec["description"] = _record.text(desc, "a description")
        return self

    def set_arg_num(self, num: int) -> Self:
        """Sets the number of arguments. Every operator needs it.

        Args:
            num: The number, up to 1024. Optional arguments count, and a variadic one counts once.

        Returns:
            This entry.
        """
        self._spec["arg_num"] = _record.count(num, "the number of arguments")
        self._arg_num_refused = self._spec["arg_num"] is None
        return self

    def add_arg(
        self,
        name: str,
        type: TypeDescEntry,
        desc: str,
        *,
        optional: bool = False,
        variadic: bool = False,
    ) -> Self:
        """Declares the next argument.

        Declare all the arguments or none. Undeclared arguments are arrays of any type.

        Args:
            name: The argument's name.
            type: The type that a call must pass, an entry from `REGISTER_TY`.
            desc: What the argument is for.
            optional: Whether a call may omit it. The rule and the body then see `None`. Optional
                arguments come after the required ones.
            variadic: Whether it takes one or more operands, or any number if it is optional too.
                Only the last argument can be variadic.

        Returns:
            This entry.
        """
        argument = {
            "name": _record.text(name, "an argument's name"),
            "type": _types.name_of(type),
            "description": _record.text(desc, "a description"),
        }
        return self._add("arguments", argument, optional=optional, variadic=variadic)

    def add_attr(
        self,
        name: str,
        value: object,
        desc: str,
        *,
        type: AttrType | None = None,
        required: bool = False,
    ) -> Self:
        """Declares an attribute, which is a named constant that a call passes by keyword.

        Args:
            name: The attribute's name.
            value: The default, from which the type follows. For an attribute with no default, pass
                an `AttrType`. It is then `None` when a call omits it.
            desc: What the attribute is for.
            type: The type, for a default that doesn't show it, such as `[]`.
            required: Whether every call must pass it. A required attribute can't have a default.

        Returns:
            This entry.
        """
        attribute: Json = {
            "name": _record.text(name, "an attribute's name"),
            "description": _record.text(desc, "a description"),
        }
        if type is not None:
            type = _record.instance(type, AttrType, "an attribute's type", "AttrType.INT")
        if isinstance(value, AttrType):
            type, value = value, None
        try:
            type = type or _type_of_default(value)
            if value is not None:
                attribute["default_value"] = _ir.constant(value)
        except Refusal as refusal:
            _record.report(f"attribute {attribute['name']}: {refusal.message}", refusal.hint)
        attribute["type"] = (type or AttrType.INT).name
        return self._add("attributes", attribute, required=required)

    def add_prop(self, prop: OprProp) -> Self:
        """Adds a property. Every operator needs at least one.

        Args:
            prop: The property. `OprProp.EXPR` suits an operator that computes tensors.

        Returns:
            This entry.
        """
        checked = _record.instance(prop, OprProp, "a property", "OprProp.EXPR")
        # ATTR stands in for a refused one, since it contradicts no other.
        name = (checked or OprProp.ATTR).name
        if name not in self._spec.setdefault("properties", []):
            self._spec["properties"].append(name)
        return self

    def set_category(self, category: OprCat) -> Self:
        """Sets the category, which otherwise follows from the properties.

        Args:
            category: The category. It may not contradict a property.

        Returns:
            This entry.
        """
        if _record.instance(category, OprCat, "a category", "OprCat.EXPR"):
            self._spec["category"] = category.name
        return self

    def set_fld_num(self, num: int) -> Self:
        """Sets the number of fields in your compiler's node for this operator.

        Args:
            num: The number, up to 1024. It is 0 unless you set it.

        Returns:
            This entry.
        """
        return self._set_count("fld_num", num, "the number of fields")

    def set_res_num(self, num: int, *, variadic: bool = False) -> Self:
        """Sets the number of results.

        Args:
            num: The number, up to 1024. It is 1 unless you set it.
            variadic: Whether the caller or the rule may choose another number, as for ONNX's
                `Split`. A body with loops then gets the results as one list.

        Returns:
            This entry.
        """
        self._spec["variadic_results"] = bool(variadic)
        return self._set_count("res_num", num, "the number of results")

    def since_version(self, version: int) -> Self:
        """Sets the version of the domain from which this description holds.

        To change an operator, register its name again with a later version. All its versions share
        one opcode.

        Args:
            version: The first version, which is 1 unless you set it.

        Returns:
            This entry.
        """
        return self._set_count("since_version", version, "a version")

    def type_and_shape_inference(
        self,
        ty_rule: TypeRule | type[TypeRule] | Callable[[Context, list[Argument], Attributes], None],
    ) -> Self:
        """Attaches the rule, which checks a call and infers the types of its results.

        Args:
            ty_rule: A function of `(ctx, args, attrs)`, or a subclass of `TypeRule`, or an instance
                of one. Its source must be in a file, and stay within the subset of Python for rules
                and bodies.

        Returns:
            This entry.
        """
        if isinstance(ty_rule, type) and issubclass(ty_rule, TypeRule):
            ty_rule = ty_rule()
        if isinstance(ty_rule, TypeRule):
            name = _record.text(ty_rule.get_name(), "a rule's name")
            self._rule = _attach(ty_rule.rule, "rule", name)
        else:
            self._rule = _attach(ty_rule, "rule")
        return self

    def body(self, function: Callable[..., object]) -> Self:
        """Attaches the body, which computes the results.

        Args:
            function: A body with loops takes the arguments and then the results, which start as
                zeros, and fills them in. A body on whole arrays takes only the arguments, and
                returns the results. Both take the attributes that they need by keyword. Its source
                must be in a file, and stay within the subset of Python for rules and bodies.

        Returns:
            This entry.
        """
        self._body = _attach(function, "body")
        return self

    def einsum(self, expression: str) -> Self:
        """Defines the operator as a contraction, in place of a rule and a body.

        Args:
            expression: An einsum expression with a term for each argument, such as `"ni,n,nj->ij"`.
                The operator has one result.

        Returns:
            This entry.
        """
        self._spec["einsum"] = _record.text(expression, "an einsum expression")
        return self

    def _add(self, key: str, item: Json, **flags: bool) -> Self:
        item |= {flag: True for flag, value in flags.items() if value}
        self._spec.setdefault(key, []).append(item | {"place": caller().json()})
        return self

    def _set_count(self, key: str, value: int, what: str) -> Self:
        if (checked := _record.count(value, what)) is not None:
            self._spec[key] = checked
        return self


def REGISTER_OP(op_name: str, display_name: str | None = None) -> OpDescEntry:
    """Adds an operator to the domain, or another version of one.

    Opcodes follow the order of declaration, so declare a new operator after the others.

    Args:
        op_name: The name that calls use. It must be an ASCII identifier.
        display_name: A name for listings. By default it is the operator's name.

    Returns:
        The operator's entry, whose methods complete the description.
    """
    return OpDescEntry(op_name, display_name)


def _attach(value: object, role: str, name: str = "") -> Attached:
    function = unwrap(value)
    if function is None:
        hint = "pass a function written in Python" + (", or a TypeRule" if role == "rule" else "")
        _record.report(f"{describe(value)} cannot be a {role}", hint)
        return Attached(None, f"refused_{role}", caller(), {})
    return Attached(function, name or function.name, caller(), captures(function.code))


def _type_of_default(value: object) -> AttrType:
    scalars = {
        bool: AttrType.BOOL,
        Integral: AttrType.INT,
        Real: AttrType.FLOAT,
        str: AttrType.STRING,
        PrimeType: AttrType.PRIME_TYPE,
    }
    for kind, result in scalars.items():
        if isinstance(value, kind):
            return result
    lists = {Integral: AttrType.INTS, Real: AttrType.FLOATS, str: AttrType.STRINGS}
    if isinstance(value, list | tuple) and value:
        for kind, result in lists.items():
            if all(isinstance(item, kind) for item in value):
                return result
    raise Refusal(
        f"its type does not follow from {describe(value)}",
        "give an AttrType in place of the default, or beside it as in type=AttrType.INTS",
    )
