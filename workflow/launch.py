"""Runs a job on the source that stands beside this workflow, which is the source that was hashed.

Rules call this file by its path, so a conda environment needs no copy of the package, which could go stale.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def import_package() -> None:
    """Import our package alone. Adding its parent to the path could bring in another environment's libraries."""
    bundle = Path(__file__).resolve().parents[1]
    package = bundle / "src" / "refgames" if (bundle / "src").is_dir() else bundle.parent
    spec = spec_from_file_location("refgames", package / "__init__.py")
    if "refgames" not in sys.modules and spec and spec.loader:
        sys.modules["refgames"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["refgames"])


if __name__ == "__main__":
    import_package()
    from refgames.jobs.sharing import main

    sys.exit(main(*sys.argv[1:]))
elif __name__ == "__mp_main__":  # a job's worker that is no fork
    import_package()
    from refgames.jobs.runner import find_users_modules

    find_users_modules()
