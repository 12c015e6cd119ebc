"""Lets the manual's reference show `einloom.einsum` and its like as the functions that they are.

The package binds them from one `Session`, as in `einsum = _session.einsum`. Griffe, which reads the
sources for mkdocstrings, would see only an attribute with no signature and no docstring.
"""

from typing import Any

import griffe


class SessionFunctions(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name, member in list(pkg.members.items()):
            if isinstance(member, griffe.Attribute) and str(member.value) == f"_session.{name}":
                method = pkg[f"_session.Session.{name}"]
                parameters = griffe.Parameters(*list(method.parameters)[1:])
                function = griffe.Function(name, parameters=parameters, returns=method.returns)
                function.docstring = griffe.Docstring(
                    method.docstring.value,
                    lineno=method.docstring.lineno,
                    parent=function,
                    parser=method.docstring.parser,
                    parser_options=method.docstring.parser_options,
                )
                pkg.set_member(name, function)
