"""The fields of the DomainSpec that each declaration fills."""

import pytest

pytest_plugins = ["air_support"]


def without_places(value):
    if isinstance(value, dict):
        return {key: without_places(item) for key, item in value.items() if key != "place"}
    return [without_places(item) for item in value] if isinstance(value, list) else value


def test_each_trait_of_type(spec_of):
    spec = spec_of("""
        a = REGISTER_TY("a", TypeTrait.ARRAY).set_dim([None, 3]).description("text")
        a.set_elem_type({PrimeType.BFLOAT_16, PrimeType.FLOAT_16})
        p = REGISTER_TY("p", TypeTrait.PRIMITIVE).set_elem_type(PrimeType.BOOL)
        r = REGISTER_TY("r", TypeTrait.RECORD).add_field("x", a)
        REGISTER_TY("q", TypeTrait.POINTER).set_target(r)
        REGISTER_TY("s", TypeTrait.SIGNATURE).add_param("x", r).set_result(p)
        assert isinstance(ArrayType("b").set_dim([]), ArrayTypeDescEntry)
    """)
    assert without_places(spec["types"]) == [
        {
            "name": "a",
            "trait": "ARRAY",
            "description": "text",
            "dims": {"sizes": ["-1", "3"]},
            "prime_types": ["PRIME_TYPE_FLOAT_16", "PRIME_TYPE_BFLOAT_16"],
        },
        {"name": "p", "trait": "PRIMITIVE", "prime_types": ["PRIME_TYPE_BOOL"]},
        {"name": "r", "trait": "RECORD", "members": [{"name": "x", "type": "a"}]},
        {"name": "q", "trait": "POINTER", "target": "r"},
        {"name": "s", "trait": "SIGNATURE", "members": [{"name": "x", "type": "r"}], "target": "p"},
        {"name": "b", "trait": "ARRAY", "dims": {"sizes": []}},
    ]


def test_each_method_of_an_operator(spec_of):
    (operator,) = spec_of("""
        t = REGISTER_TY("t", TypeTrait.ARRAY)
        (
            OpDescEntry("A", "a").description("text").set_arg_num(2)
            .add_arg("X", t, "x")
            .add_arg("Y", t, "y", optional=True, variadic=True)
            .add_prop(OprProp.EXPR).add_prop(OprProp.LEAF).set_category(OprCat.EXPR)
            .set_fld_num(3).set_res_num(2, variadic=True).since_version(7).einsum("i->i")
        )
    """)["operators"]
    assert [each["place"]["line"] for each in (operator, *operator["arguments"])] == [4, 5, 6]
    assert without_places(operator) == {
        "name": "A",
        "display_name": "a",
        "description": "text",
        "arg_num": 2,
        "arguments": [
            {"name": "X", "type": "t", "description": "x"},
            {"name": "Y", "type": "t", "description": "y", "optional": True, "variadic": True},
        ],
        "properties": ["EXPR", "LEAF"],
        "category": "EXPR",
        "fld_num": 3,
        "res_num": 2,
        "variadic_results": True,
        "since_version": 7,
        "einsum": "i->i",
    }


def items(*values):
    return {"list_value": {"items": list(values)}}


@pytest.mark.parametrize(
    ("arguments", "kind", "default"),
    [
        ("False, ''", "BOOL", {"bool_value": False}),
        ("0, ''", "INT", {"int_value": "0"}),
        ("-math.inf, ''", "FLOAT", {"float_value": "-Infinity"}),
        ("'', ''", "STRING", {"string_value": ""}),
        ("PrimeType.INT_U8, ''", "PRIME_TYPE", {"type_value": "PRIME_TYPE_INT_U8"}),
        ("(1,), ''", "INTS", items({"int_value": "1"})),
        ("[1, 0.5], ''", "FLOATS", items({"int_value": "1"}, {"float_value": 0.5})),
        ("['x'], ''", "STRINGS", items({"string_value": "x"})),
        ("[], '', type=AttrType.FLOATS", "FLOATS", items()),
        ("None, '', type=AttrType.INT", "INT", None),
        ("AttrType.GRAPH, '', required=True", "GRAPH", None),
    ],
)
def test_the_type_and_default_of_an_attribute(spec_of, arguments, kind, default):
    (attribute,) = spec_of(f"REGISTER_OP('A').add_attr('a', {arguments})")["operators"][0][
        "attributes"
    ]
    assert (attribute["type"], attribute.get("default_value")) == (kind, default)
    assert attribute.get("required", False) == ("required" in arguments)


def test_what_the_validator_can_see_is_left_to_it(spec_of):
    spec = spec_of("""
        REGISTER_OP("A").set_arg_num(5).add_prop(OprProp.SCF).add_prop(OprProp.NON_SCF)
        REGISTER_OP("A").type_and_shape_inference(lambda ctx, args, attrs: attrs.get(missing))
    """)
    assert [operator["name"] for operator in spec["operators"]] == ["A", "A"]
