"""Writes a DomainSpec's functions back as Python, to be read by a test or run beside the source."""

import math

import air

BUILTINS = {**vars(math), "is_known": air.is_known, "unknown": lambda: air.UNKNOWN}


def constant(value):
    for kind, held in value.items():
        if kind == "list_value":
            return f"[{', '.join(map(constant, held['items']))}]"
        if kind == "float_value" and isinstance(held, str):
            return f"float({held!r})"
        if kind == "int_value" and held.startswith("-"):
            return f"({held})"
        return held if kind in ("int_value", "type_value") else repr(held)
    return "None"


def expression(node):
    name, parts = node.get("name"), [expression(each) for each in node.get("operands", [])]
    first, rest = parts[0] if parts else "", ", ".join(parts[1:])
    match node["kind"]:
        case "CONSTANT":
            return constant(node["constant"])
        case "NAME":
            return name
        case "LIST":
            return f"[{', '.join(parts)}]"
        case "UNARY":
            return f"({name} {first})"
        case "BINARY":
            return f"({first} {name} {rest})"
        case "COMPARE":
            pairs = zip(node["comparisons"], parts[1:], strict=True)
            return f"({first}{''.join(f' {op} {part}' for op, part in pairs)})"
        case "CONDITIONAL":
            return f"({parts[1]} if {first} else {parts[2]})"
        case "INDEX":
            return f"{first}[{rest or '()'}]"
        case "SLICE":
            return f"{first}[{':'.join(parts[1:])}]"
        case "FIELD":
            return f"{first}.{name}"
        case "CALL" | "BUILTIN":
            call = f"{name}({', '.join(parts)})"
            return f"list({call})" if name in ("zip", "enumerate", "reversed") else call
        case "METHOD":
            return f"{first}.{name}({rest})"
        case "COMPREHENSION":
            conditions = "".join(f" if {each}" for each in parts[3:])
            items = f"[{first} for {parts[1]} in {parts[2]}{conditions}]"
            return f"sum({items}, [])" if name == "flatten" else items
        case "FORMAT":
            return f"''.join(map(str, [{', '.join(parts)}]))"
    raise AssertionError(node)


def block(statements):
    return [f"    {line}" for each in statements for line in statement(each)] or ["    pass"]


def statement(node):
    parts = [expression(each) for each in node.get("operands", [])]
    match node["kind"]:
        case "EVALUATE":
            return parts
        case "ASSIGN" | "UPDATE":
            return [f"{parts[0]} {node.get('name', '')}= {parts[1]}"]
        case "IF" | "WHILE" | "FOR":
            otherwise = ["else:", *block(node["else_body"])] if "else_body" in node else []
            head = f"{node['kind'].lower()} {' in '.join(parts)}:"
            return [head, *block(node["body"]), *otherwise]
    return [f"{node['kind'].lower()} {', '.join(parts)}".strip()]


def source(function):
    keywords = ["*", *function["keywords"]] if "keywords" in function else []
    head = f"def {function['name']}({', '.join(function['parameters'] + keywords)}):"
    return "\n".join([head, *block(function.get("statements", []))])


def compiled(spec):
    """The functions by name. They see nothing of the file that they came from."""
    space = dict(BUILTINS)
    for function in spec["functions"]:
        exec(source(function), space)
    return space
