"""Solve every lock anew from pyproject.toml: `make lock`. It needs micromamba on the PATH.

A lock holds names, versions, builds and hashes, and no server's address, so it works behind a site's mirror. Snakemake
checks the packages of an environment against those hashes when it builds it.

- `envs/cpu.yaml`: Everything from conda-forge, with a C compiler.
- `envs/cuda.yaml`: Python and the compiler from conda-forge, and the rest from PyPI, with torch for CUDA 13.
- `envs/cuda12.yaml`: The same with torch for CUDA 12.
- `envs/snakemake.txt`: Snakemake, and what it needs to plan the jobs.
- `requirements.txt`, `requirements-cuda12.txt`: The versions that `make` installs, without hashes.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ENVS = Path(__file__).parent
PROJECT = tomllib.loads((ENVS.parent / "pyproject.toml").read_text())["project"]
HEADER = "# Written by `make lock`."
# Raised by hand, since a newer build can need a newer driver than clusters have.
TORCH = ["torch==2.14.1", "torchvision==0.29.1"]
# The last release whose PyPI build is for CUDA 12, and holds code for the V100.
TORCH_CUDA12 = ["torch==2.10.0", "torchvision==0.25.0"]
OF_THE_BUILD = re.compile("torch|triton|cuda-|nvidia-")
# conda-forge's scikit-posthocs is older than the one we ask of pip, and imports only with an older statsmodels.
OLDER_IN_CONDA = {"scikit-posthocs": "scikit-posthocs>=0.12", "statsmodels": "statsmodels<0.15"}
CONDA_NAMES = {
    "huggingface-hub": "huggingface_hub",
    "matplotlib": "matplotlib-base",
    "pyarrow": "pyarrow-core",
    "torch": "pytorch-cpu",
}


def solve_conda(specs: list[str]) -> list[str]:
    command = ["micromamba", "create", "--name", "lock", "--dry-run", "--json", "--platform", "linux-64"]
    # As on the oldest clusters that torch supports, and without a card.
    machine = {"CONDA_OVERRIDE_GLIBC": "2.28", "CONDA_OVERRIDE_CUDA": ""}
    channel = ["--override-channels", "--channel", "conda-forge"]
    solved = json.loads(subprocess.check_output([*command, *channel, *specs], env=os.environ | machine))
    return sorted("  - {name}={version}={build} # sha256:{sha256}".format(**each) for each in solved["actions"]["LINK"])


def solve_pip(requirements: list[str], pins: list[str], *options: str) -> list[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--python-version", "3.11", "--quiet"]
    with tempfile.NamedTemporaryFile(suffix=".txt") as constraints:
        write(Path(constraints.name), pins)
        command += ["--no-header", "--no-annotate", "--constraint", constraints.name, *options]
        solved = subprocess.check_output(command, input="\n".join(requirements), text=True)
    return [" ".join(line.split()) for line in solved.replace("\\\n", " ").splitlines()]


def write(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join([HEADER, *lines, ""]))


def main() -> None:
    needed = {Requirement(line).name: line for line in PROJECT["dependencies"]}
    for_jobs = {name: line for name, line in needed.items() if not name.startswith("snakemake")}
    for_driver = [line for name, line in needed.items() if name not in for_jobs or name in ("pydantic", "ruamel.yaml")]

    everything = [*needed.values(), *PROJECT["optional-dependencies"]["dev"]]
    pins = solve_pip(everything, TORCH, "--universal")
    write(ENVS.parent / "requirements.txt", pins)
    shared = [pin for pin in pins if not OF_THE_BUILD.match(pin)]
    pins_cuda12 = solve_pip(everything, [*TORCH_CUDA12, *shared], "--universal")
    write(ENVS.parent / "requirements-cuda12.txt", pins_cuda12)
    hashed = ["--generate-hashes", "--python-platform", "x86_64-manylinux_2_28"]
    write(ENVS / "snakemake.txt", solve_pip(for_driver, pins, *hashed))

    start = ["channels:", "  - conda-forge", "dependencies:"]
    base = ["python=3.11", "pip", "gcc", "gxx"]  # the compilers are for the training kernels, and for packs
    specs = [line.replace(name, CONDA_NAMES.get(name, name)) for name, line in (for_jobs | OLDER_IN_CONDA).items()]
    specs.append("libparquet")
    write(ENVS / "cpu.yaml", [*start, *solve_conda([*base, *specs])])
    start += [*solve_conda(base), "  - pip:"]
    for name, versions in (("cuda", pins), ("cuda12", pins_cuda12)):
        wheels = solve_pip(list(for_jobs.values()), versions, *hashed)
        write(ENVS / f"{name}.yaml", [*start, *(f"      - {line}" for line in wheels)])


if __name__ == "__main__":
    main()
