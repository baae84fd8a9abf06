#!/usr/bin/env bash
# Run by Snakemake in a new environment: stop unless it holds exactly the lock's packages, by their checksums.
set -euo pipefail
python - "$CONDA_PREFIX" <<'PYTHON'
import json, pathlib, re, sys

prefix = pathlib.Path(sys.argv[1])
lock = pathlib.Path(f"{prefix}.yaml").read_text()  # Snakemake's copy
locked = set(re.findall(r"^  - (\S+) # sha256:(\w+)$", lock, re.MULTILINE))
records = (json.loads(file.read_bytes()) for file in prefix.glob("conda-meta/*.json"))
installed = {("{name}={version}={build}".format(**record), record["sha256"]) for record in records}
if installed != locked:
    sys.exit(f"The environment differs from its lock in: {', '.join(sorted({name for name, _ in installed ^ locked}))}")
PYTHON
