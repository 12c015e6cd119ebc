"""Brings each built-in domain's table in docs/, and its master file, up to a build."""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# The page and the master file of each.
DOMAINS = {
    "ai.onnx": (ROOT / "docs/reference/onnx-operators.md", ROOT / "od/domains/onnx/ai_onnx.master"),
    "com.microsoft": (
        ROOT / "docs/reference/microsoft-operators.md",
        ROOT / "od/domains/microsoft/com_microsoft.master",
    ),
}
HEAD = "| Operator | Versions | Result |\n|---|---|---|\n"


def show_domain(program: Path, name: str) -> Any:
    with TemporaryDirectory() as folder:
        options = ["--store", f"{folder}/store.db", "--json"]
        return json.loads(subprocess.check_output([program, *options, "domain", "show", name]))


def with_table(page: str, domain: Any) -> str:
    """The page, which ends with the table, with new rows."""
    versions = defaultdict(list)
    for op in sorted(domain["spec"]["operators"], key=lambda op: op["since_version"]):
        versions[op["name"]].append(op)
    text = page[: page.index(HEAD)] + HEAD
    for name in sorted(versions, key=str.lower):
        numbers = ", ".join(str(op["since_version"]) for op in versions[name])
        description = versions[name][-1]["description"].replace("|", r"\|").replace("*", r"\*")
        text += f"| {name} | {numbers} | {description} |\n"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="CMake's build folder")
    program = parser.parse_args().build / "bin/einloom"
    for name, (page, master) in DOMAINS.items():
        domain = show_domain(program, name)
        page.write_text(with_table(page.read_text(), domain))
        master.write_text(domain["master"])


if __name__ == "__main__":
    main()
