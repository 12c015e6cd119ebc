"""The Python in the manual."""

import re
from pathlib import Path

import pytest
from slicing_support import local_cluster

ROOT = Path(__file__).parents[3]


def run_blocks(page, address, ours):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec("\n".join(blocks).replace(address, ours), {})


@pytest.mark.parametrize("page", ["README.md", "docs/how-to/python.md", "docs/how-to/gradients.md"])
def test_the_blocks_of_a_page_run_in_order(page, daemon, package_environment, capsys):
    run_blocks(page, "127.0.0.1:7461", daemon.address)
    assert capsys.readouterr().out


def test_the_page_on_many_machines_runs_on_a_cluster(package_environment, tmp_path, capsys):
    with local_cluster(1, tmp_path) as client:
        run_blocks("docs/how-to/distributed.md", "tcp://127.0.0.1:8786", client.scheduler.address)
    assert int(capsys.readouterr().out.split()[0]) > 1
