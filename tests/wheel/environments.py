"""Places where einloom is installed, far from the checkout."""

import os
import platform
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Environment:
    """A new virtual environment, which is not activated."""

    def __init__(self, folder, *requirements):
        self.folder = folder
        self.prefix = folder / "venv"
        self.enter = []  # What goes in front of every command.
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("EINLOOM", "PYTHON", "LD_"))
        }
        self.install(requirements)
        self.variables["EINLOOM_STORE"] = str(folder / "store.db")
        (self.site,) = {it.resolve() for it in self.prefix.glob("lib/python*/site-packages")}

    def install(self, requirements):
        subprocess.run([sys.executable, "-m", "venv", self.prefix], check=True)
        self.run("pip", "install", "--no-compile", *requirements, timeout=None)

    def run(self, program, *arguments, timeout=120):
        result = subprocess.run(
            [*self.enter, self.prefix / "bin" / program, *arguments],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    @contextmanager
    def daemon(self):
        """Gives its address."""
        socket = self.folder / "socket"
        command = [*self.enter, self.prefix / "bin/einloomd", "--listen", f"unix:{socket}"]
        with subprocess.Popen(command, cwd=self.folder, env=self.variables) as daemon:
            try:
                deadline = time.monotonic() + 60
                while not socket.exists():
                    assert daemon.poll() is None and time.monotonic() < deadline
                    time.sleep(0.05)
                yield f"unix:{socket}"
            finally:
                daemon.terminate()
        assert daemon.returncode == 0

    def check_readme(self):
        example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        promised = re.findall(r"^print\(.*  # (.*)$", example, re.MULTILINE)
        assert promised
        assert self.run("python", "-c", example).splitlines() == promised


class Bullseye(Environment):
    """A root of Debian 11. Its own Python is too old, so it gets conda-forge's."""

    def __init__(self, root, *requirements):
        self.root = root
        script = ROOT / "tools/debian_root.sh"
        subprocess.run([script, "bullseye", root, "--variant=minbase"], check=True)
        # With this link, a path has the same meaning inside the root and outside it.
        inside = root / root.relative_to("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        inside.symlink_to("/")
        super().__init__(root / "root", *requirements)

    def install(self, requirements):
        create = [os.environ.get("MAMBA_EXE", "micromamba"), "create", "--yes", "--prefix"]
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, self.prefix, *channel, "python=3.11", "pip"], check=True)
        # Python's libraries must not hide how old the system's are.
        for library in ["libstdc++", "libgcc_s"]:
            for file in self.prefix.glob(f"lib/{library}.so*"):
                file.unlink()
        tags = [f"--platform=manylinux{it}_{platform.machine()}" for it in ["_2_28", "2014"]]
        download = ["download", "--only-binary=:all:", "--python-version=3.11", *tags]
        wheels = self.folder / "wheels"
        subprocess.run(
            [sys.executable, "-m", "pip", *download, "-d", wheels, *requirements], check=True
        )
        self.enter = ["unshare", "--mount-proc", f"--root={self.root}", f"--wd={self.folder}"]
        self.run("pip", "install", "--no-compile", "--no-index", *wheels.iterdir())
