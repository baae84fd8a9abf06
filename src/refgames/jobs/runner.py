"""Runs one job in a process of its own: calls its stage, keeps its log, and writes its receipt.

An order holds the arguments as a pickle, since JSON loses types and would be validated twice. A step stores what it
returns, and the job that joins a study's rows makes them from that.
"""

import ctypes
import gc
import json
import logging
import os
import platform
import resource
import sys
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from refgames.config import plugins
from refgames.config.changes import defaults_of
from refgames.config.values import plain
from refgames.jobs.fingerprint import edited_places, fingerprint, hashed, source_checksum, users_part
from refgames.jobs.job import Job, Training
from refgames.jobs.modules import Finder, is_ours
from refgames.jobs.opened import Watcher
from refgames.jobs.passing import Order, packed, stage_of, unpacked
from refgames.jobs.presence import FAILED, Presence
from refgames.jobs.reach import References, reach
from refgames.jobs.receipts import Receipt, environment, job_name, receipt_file, release, results_of, trace
from refgames.jobs.shelf import Shelf, Wanted, input_digest
from refgames.runtime.device import choose_device, prepare_compilers
from refgames.runtime.errors import UserError, one_line
from refgames.runtime.progress import Progress
from refgames.storage.digests import SOURCE_FILE, Selection, digest_of
from refgames.storage.files import read_json, write_json

log = logging.getLogger("refgames")

_MODULES = "REFGAMES_MODULES"


def order_file(folder: Path, job: Job) -> Path:
    return folder / f"{fingerprint([job.step, job.key])}.json"


def write_order(folder: Path, job: Job, results: Path, **options: Any) -> Path:
    """An order is all that the runner needs for one job. It travels as a file, since a command line has a limit."""
    order = {
        "receipt": receipt_file(results, job.step, job.key),
        "conditions": plain(job.conditions),
        "stage": packed((job.stage, job.arguments)),
        "read": job.inputs,
        "made": [*job.makers],
        "outputs": job.outputs,
        "can_use_gpu": job.can_use_gpu,
        "training": job.training and [job.training, job.movable, defaults_of(job.conditions)],
        "expected_seconds": job.seconds,
        "shared": _write_code(folder, job.code),
    }
    write_json(path := order_file(folder, job), to_jsonable_python(order | options), indent=None)
    return path


def _write_code(folder: Path, code: References) -> Path:
    """The part of an order that all jobs with this code share."""
    hashes, sources = hashed(code)
    if not (path := folder / f"code-{fingerprint([code, sources])}.json").is_file():
        users = reach(users_part(code))
        ours = filter(is_ours, (reference.partition(":")[0] for reference in code))
        about = {"code": code, "hashes": hashes, "sources": sources, "modules": users.outside}
        write_json(path, to_jsonable_python(about | {"imports": sorted({*ours, *users.imports})}))
    return path


def run_and_exit(order: Order, log_file: Path) -> NoReturn:
    status = _run(order, log_file)
    if order["modules"]:  # a user's code may have left files to close
        sys.exit(status)
    logging.shutdown()
    os._exit(status)  # taking torch apart would cost a quarter of a second


def _run(order: Order, log_file: Path) -> int:
    receipt = Path(order["receipt"])
    _start_logging(job_name(receipt), log_file)
    try:
        log.addHandler(Presence(receipt, needs_lock=bool(order["training"]), is_early="elsewhere" in order))
        _Run(order, receipt).run()
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        if error.__cause__:
            log.info("", exc_info=error.__cause__)
        status, cause = 2, one_line(error)
    except Exception as error:
        log.exception("")
        first_line = str(error).strip().partition("\n")[0]
        status, cause = 1, f"{type(error).__name__}: {first_line}"
    else:
        return 0
    log.error("%s%s", FAILED, cause, extra={"cause": cause})
    return status


def _start_logging(name: str, file: Path) -> None:
    """The console gets warnings and progress alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    kept, shown = logging.FileHandler(file, encoding="utf-8"), logging.StreamHandler()
    shown.addFilter(lambda record: record.levelno == logging.WARNING or isinstance(record.msg, Progress))
    for handler in (kept, shown):
        handler.setLevel(logging.INFO)
    prefix = f"%(asctime)s [{name.replace('%', '%%')}]"
    logging.basicConfig(format=f"{prefix} %(message)s", datefmt="%H:%M:%S", handlers=[kept, shown])
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG)


def prepare_process(threads: int, modules: Iterable[str]) -> None:
    # Before numpy or torch is imported: sums round differently with another thread count.
    os.environ.update({f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")})
    os.environ.update(MKL_DYNAMIC="false", TOKENIZERS_PARALLELISM="false", MPLBACKEND="Agg")
    prepare_compilers()
    keep_freed_memory()
    # What the imports make lives as long as the job. Searching it for garbage would cost each job about a second.
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def find_users_modules() -> None:
    """In a job, and in any worker that it starts anew."""
    sys.meta_path.insert(0, Finder(json.loads(os.environ[_MODULES])))


class _Run:
    """Making one sets this process up for the job."""

    def __init__(self, order: Order, receipt_file: Path) -> None:
        self.order, self.receipt_file = order, receipt_file
        self.started = time.monotonic()
        self.call = order["conditions"] | {"code": order["hashes"]}
        self.inputs = {
            name: [Selection(Path(root), names) for root, names in files] for name, files in order["read"].items()
        }
        self.all_inputs = [*chain(*self.inputs.values())]
        self.outputs = self._written_at([*map(Path, order["outputs"])])
        code = tuple(order["code"])
        # Hours may have passed since the plan, and one table must not hold the results of two versions.
        if any(source_checksum(Path(file)) != then for file, then in order["sources"].items()):
            for place in edited_places(order["hashes"], code):
                raise UserError(f"{place} has changed since this run began: run again")
        os.environ[_MODULES] = json.dumps(order["modules"])
        find_users_modules()
        prepare_process(self.call["threads"], filter(is_ours, [code[0].partition(":")[0]]))
        self.watcher = Watcher(order["modules"], results_of(receipt_file), self.all_inputs)
        self.watcher.guess_at_compiled_code(code, self.call["settings"])
        for module, _, name in (reference.partition(":") for reference in code):
            if name == "__name__":  # a study's file, which comes before any of its other modules
                with plugins.blaming(module):
                    import_module(module)
        self.stage, arguments = unpacked(order["stage"])
        self.arguments = {name: self._written_at(argument) for name, argument in arguments.items()}
        plugins.SETTINGS.set(self.call["plug_ins"])

    def _written_at(self, files: Any) -> Any:
        """A job that runs before its turn must leave its own files alone, since Snakemake clears those."""
        if type(files) is list:
            return [*map(self._written_at, files)]
        return self.order.get("elsewhere", {}).get(str(files), files) if isinstance(files, Path) else files

    def run(self) -> None:
        order = self.order
        # Before they are read, so that one that changes meanwhile makes the job stale.
        read = {name: [digest_of(*file) for file in files] for name, files in self.inputs.items()}
        digested = zip(self.all_inputs, chain(*read.values()), strict=True)
        made = self._train(*order["training"]) if order["training"] else self._call_stage(self._device())
        receipt = {
            "opened": {},
            **made,
            "job": job_name(self.receipt_file),
            "inputs": order["made"],
            "outputs": order["outputs"],
            "read": read,
            "origins": [digest for file, digest in digested if str(file.root) not in order["made"]],
            "digests": dict(zip(order["outputs"], map(digest_of, self.outputs), strict=True)),
        }
        write_json(self._written_at(self.receipt_file), receipt)
        log.info("done in %.0f s", time.monotonic() - self.started)

    def _train(self, marks: list[Any], movable: list[str], defaults: dict[str, Any]) -> Receipt:
        """Takes the outputs from the shelf, or else trains, going on from as far as any like training has come."""
        from refgames.storage.checkpoints import Checkpoints

        results, training = results_of(self.receipt_file), Training(*marks)
        inputs = {name: [input_digest(root) for root, _ in files] for name, files in self.inputs.items()}
        earlier = trace(results, self.order["made"]) if training.rounded else []
        origins = sorted({digest for receipt in earlier for digest in receipt.get("origins", [])})
        wanted = Wanted(self.call, training, movable, defaults, inputs, origins)
        shelf = Shelf(results, self.receipt_file.parent.name)
        for stored in shelf.matching(wanted, any_code=self.order["keep_weights"]):
            if receipt := stored.hand_out(self.outputs):
                log.info("took the weights from %s", stored.folder)
                call = self.call | {"code": stored.recipe["call"]["code"]}
                return receipt | {"call": call, "kept": stored.folder.name}

        device = self._device()
        kept = shelf.begin(self.receipt_file.stem, wanted, device)
        alike = [stored for stored in shelf.matching(wanted, any_length=True) if stored.recipe["device"] == device]
        for stored in alike:  # what it goes on from may have read files that the rest does not
            self.watcher.inherited |= stored.opened
        checkpoints = self.arguments["checkpoints"] = Checkpoints(
            kept.folder,
            self.order["checkpoint_seconds"],
            [stored.folder for stored in alike],
            before_saving=lambda: kept.note_opened(self.watcher.opened()),
        )
        receipt = self._call_stage(device) | {"trained_by": release(), "resumed_after": checkpoints.resumed_after}
        kept.finish(self.outputs, receipt)
        return receipt | {"kept": kept.folder.name}

    def _device(self) -> str:
        if not self.order["can_use_gpu"]:
            return "cpu"
        if "device" not in self.arguments:
            queued = time.monotonic()
            self.arguments["device"] = choose_device(self.order["device"])
            self.started += time.monotonic() - queued  # the wait for a card is no work
        return self.arguments["device"]

    def _call_stage(self, device: str) -> Receipt:
        notes = stage_of(self.stage)(**self.arguments)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {
            "fingerprint": fingerprint(self.call),
            "call": self.call,
            "opened": self.watcher.opened(),
            "models": [read_json(source) for root, _ in self.all_inputs if (source := root / SOURCE_FILE).is_file()],
            "finished": datetime.now(UTC).isoformat(),
            "seconds": round(time.monotonic() - self.started, 2),
            "expected_seconds": self.order["expected_seconds"],
            "cpu_seconds": round(time.process_time(), 2),
            "peak_memory_mb": round(peak / 1e6),
            "threads": self.call["threads"],
            "environment": environment(device),
            **({"notes": notes} if notes else {}),
        }


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the system, and faulting them in again can take a third of a training step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
