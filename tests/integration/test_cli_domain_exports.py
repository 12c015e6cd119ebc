"""einloom domain export and import, and a daemon's --domains."""

import json
import sqlite3
from contextlib import closing

import pytest

from cli_support import Cli
from domain_support import NN, spec_of


@pytest.fixture
def daemon(start_daemon):
    """One for each test, so that each starts with no domain."""
    return start_daemon()


def version(number, operators, master=None, name="D", domain_id=1, **fields):
    """`master` has a letter for each opcode, and by default those of `operators`."""
    lines = "".join(f"{i} {letter}\n" for i, letter in enumerate(master or operators))
    return {
        "version": number,
        "master": f"domain {name} {domain_id}\n{lines}",
        "spec": spec_of(name, domain_id, operators, **fields),
    }


def save(cli, *versions, name="in.json"):
    (cli.folder / name).write_text(json.dumps({"format": 1, "versions": versions}))
    return name


def add(cli, *versions):
    (reply,) = cli.json("domain", "import", save(cli, *versions))
    return reply["added"], reply["version"]


def register(cli, operators):
    (cli.folder / "d.json").write_text(json.dumps(spec_of(operators=operators)))
    return cli.json("domain", "register", "d.json")[0]["version"]


def exported(cli, folder="out"):
    return {
        line["name"]: (cli.folder / line["file"]).read_bytes()
        for line in cli.json("domain", "export", "-o", folder)
    }


def opcodes(cli, *args):
    return cli.json("domain", "show", "D", *args)[0]["opcodes"]


def test_a_replica_gets_the_same_versions_and_opcodes(cli):
    origin = Cli(cli.program, cli.folder, "--store", "origin.db")
    origin.run("domain", "register", NN)
    add(origin, version(3, "B", "AB", name="E", domain_id=2))
    files = exported(origin, "first")
    assert [line["added"] for line in cli.json("domain", "import", "first")] == [1, 1]
    assert exported(cli) == files
    assert cli.json("domain", "show", "NN") == origin.json("domain", "show", "NN")
    assert not cli.json("domain", "register", NN)[0]["changed"]
    output, _ = cli.run("domain", "import", "first/E.domain.json")
    assert output == "Already registered: E (id 2, version 3, 1 operator)\n"
    output, _ = cli.run("domain", "export", "E", "E", "-o", "one")
    assert output == "Exported 1 version of E to one/E.domain.json\n"
    assert "no domain" in cli.refusal("domain", "export", "E", "F", "-o", "none")
    assert "built in" in cli.refusal("domain", "export", "ai.onnx", "-o", "none")


def test_adds_only_what_is_missing_and_refuses_conflicts(cli):
    first, second = version(1, "AB"), version(2, "BC", "ABC")
    assert add(cli, first) == (1, 1)
    assert add(cli, first, second) == (1, 2)
    assert add(cli, first) == (0, 2)
    assert opcodes(cli, "--version", 1) == {"A": 1024, "B": 1025}
    before = exported(cli)
    for words, versions in [
        ("version 2 has other content", [first, version(2, "ABC"), version(3, "ABCD")]),
        ("version 2 has other opcodes", [version(3, "ABD")]),
        ("the store has D with the id 1", [version(3, "ABC", domain_id=2)]),
        ("the store has D with the id 1", [version(1, "A", name="E")]),
    ]:
        message = cli.refusal("domain", "import", save(cli, *versions))
        assert "in.json: " in message and words in message and "remove D first" in message
    assert exported(cli) == before
    assert register(cli, "CD") == 3
    assert opcodes(cli) == {"C": 1026, "D": 1027}


def test_brings_back_a_domain_that_was_removed(embedded):
    assert (register(embedded, "A"), register(embedded, "AB")) == (1, 2)
    embedded.run("domain", "remove", "D")
    assert add(embedded, version(1, "A")) == (1, 1)
    assert register(embedded, "A") == 1
    assert register(embedded, "AC") == 3
    assert opcodes(embedded) == {"A": 1024, "C": 1026}
    embedded.run("domain", "remove", "D")
    assert add(embedded, version(1, "XY")) == (1, 1)
    assert register(embedded, "YZ") == 2
    assert opcodes(embedded) == {"Y": 1025, "Z": 1026}


@pytest.mark.parametrize("column", ["spec", "master"])
def test_mends_a_damaged_version(embedded, column):
    add(embedded, version(1, "A"), version(2, "AB"))
    before = exported(embedded)
    with closing(sqlite3.connect(embedded.options[-1])) as database, database:
        database.execute(f"UPDATE domains SET {column} = x'00' WHERE version = 1")
    assert "damaged" in embedded.run("domain", "export", "-o", "out", status=3)[1]
    assert embedded.json("domain", "import", "out")[0]["added"] == 1
    assert exported(embedded) == before


def test_validates_all_of_an_export(embedded):
    good = version(1, "AB")
    for words, bad in [
        ("must rise", version(1, "AB")),
        ("must rise", version(2**63 - 1, "AB")),
        ("no Unix time", {**version(2, "AB"), "registered": -1}),
        ("needs a spec", {"version": 2, "master": good["master"]}),
        ("needs a spec", {"version": 2, "spec": good["spec"]}),
        ("not an identifier", version(2, "AB?", "AB")),
        ("lacks the operator C", version(2, "ABC", "AB")),
        ("can't be reordered", version(2, "BA", "AB")),
        ("changes the opcodes of version 1", version(2, "BA")),
        ("version 1 is of D", version(2, "AB", name="E")),
        ("starts with 'domain", {**version(2, "AB"), "master": "junk"}),
        ("versions[1]", {**version(2, "AB"), "surplus": 1}),
    ]:
        assert words in embedded.refusal("domain", "import", save(embedded, good, bad))
    for words, text in [
        ("no version", '{"format": 1}'),
        ("format 2", '{"novel": [], "format": 2}'),
        ("not an exported domain", "{}"),
        ("DomainExport has no field 'name'", json.dumps(spec_of())),
        ("not valid JSON", '{"format": 1, "versions": ['),
    ]:
        (embedded.folder / "bad.json").write_text(text)
        assert words in embedded.refusal("domain", "import", "bad.json")
    (embedded.folder / "empty").mkdir()
    for path in ("empty", "absent"):
        assert f"{path}: " in embedded.refusal("domain", "import", save(embedded, good), path)
    assert embedded.json("domain", "list") == []


def test_a_daemon_imports_a_config_map_as_it_starts(embedded, start_daemon):
    folder = embedded.folder / "map"
    (folder / "..2030_01_01").mkdir(parents=True)
    (folder / "..data").symlink_to("..2030_01_01")
    (folder / "D.domain.json").symlink_to("..data/D.domain.json")
    (folder / "README").write_text("Not an export")
    (folder / "._D.domain.json").write_text("Nor this")
    with pytest.raises(RuntimeError, match="not a file, nor a link"):
        start_daemon("--domains", folder)

    save(embedded, version(4, "B", "AB"), name="map/..data/D.domain.json")
    daemon = start_daemon("--domains", folder)
    assert daemon.stop() == 0
    daemon = start_daemon("--domains", folder, store=daemon.store)
    remote = Cli(embedded.program, embedded.folder, "--server", daemon.address)
    assert opcodes(remote, "--version", 4) == {"B": 1025}

    save(embedded, version(4, "AB"), name="map/..data/D.domain.json")
    with pytest.raises(RuntimeError, match=r"D\.domain\.json: D was not imported"):
        start_daemon("--domains", folder, store=daemon.store)
