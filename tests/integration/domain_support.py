"""The descriptions that the tests of domains share."""

from pathlib import Path

NN = Path(__file__).parent / "domains/nn.py"
CALLS = Path(__file__).parent / "domains/calls.py"
BOUNDED = Path(__file__).parent / "domains/bounded.py"


def spec_of(name="D", number=1, operators="A", description=""):
    """A DomainSpec in JSON's form, with a transposition for each letter of `operators`."""
    common = {"description": "turns", "arg_num": 1, "properties": ["EXPR"], "einsum": "ij->ji"}
    return {
        "name": name,
        "id": number,
        "description": description,
        "operators": [{"name": letter, **common} for letter in operators],
    }
