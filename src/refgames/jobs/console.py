"""What a run shows in the terminal: progress, warnings, and the cause of a failure.

Snakemake's own account of each job still goes to its log file, and comes back under `--verbose`.
"""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from refgames.jobs.presence import FAILED, KILLED

_EVERY_S = 15
_PER_JOB = ("job_info", "group_info", "job_started", "job_finished", "resources_info")


class Console:
    """Filters the records of Snakemake's logger by the `event` that its interface for loggers gives each."""

    def __init__(self, logger: logging.Logger, live_runs: Sequence[str], page: Path) -> None:
        self.live_runs, self.page = live_runs, page
        self.started = self.shown_at = time.monotonic()
        self.rules: dict[int, str] = {}
        self.last_rule = ""
        streams = (handler for handler in logger.handlers if isinstance(handler, logging.StreamHandler))
        on_screen = (stream for stream in streams if not isinstance(stream, logging.FileHandler))
        self.handler = next(on_screen, logging.StreamHandler())
        self.handler.filters.insert(0, self._failure)  # first, since `--quiet` would hide failures
        self.is_interrupted = False
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        """The jobs get the signal too, and have not failed."""
        if not self.is_interrupted:
            self.is_interrupted = True
            self._say("Stopped by Ctrl-C. The same command goes on from here.")
        raise KeyboardInterrupt

    def show_progress(self, if_idle: Callable[[], None]) -> None:
        """`if_idle` is called when there is nothing to be done, for which Snakemake has no hook."""
        self.if_idle = if_idle
        self.handler.addFilter(self._progress)

    def say_where_to_look(self) -> None:
        self._say(f"Open {self.page}" if self.page.is_file() else f"The results are in {self.page.parent}")

    def _say(self, line: str) -> None:
        print(line, file=self.handler.stream, flush=True)

    def _failure(self, record: logging.LogRecord) -> bool:
        fields, event, message = vars(record), _event(record), record.getMessage()
        if self.is_interrupted and event in ("job_error", "group_error", "error"):
            return False
        if event == "job_error":
            self._say(_cause(fields["rule_name"], fields["log"], fields["rule_msg"]))
        elif event == "group_error":
            jobs = fields["job_error_info"]
            for job in [job for job in jobs if _last_words(job["log"])] or jobs[:1]:
                self._say(_cause(job["rule_name"], [*job["log"], *fields["aux_logs"]], fields["msg"]))
        elif fields.get("exception") == "LockException" and self.live_runs:
            self._say(
                f"The run of {' and '.join(self.live_runs)} is still using files that this one needs: wait until it "
                "has ended, or work in another folder, which can share the cache. Its lock must stay."
            )
        else:
            # The same failure again, as the exit status of a shell command.
            return not (event == "error" and "CalledProcessError" in message and "launch.py" in message)
        return False

    def _progress(self, record: logging.LogRecord) -> bool:
        fields, event = vars(record), _event(record)
        is_due = time.monotonic() - self.shown_at >= _EVERY_S
        if event == "job_info":
            self.rules[fields["jobid"]] = fields["rule_name"]
        elif event == "job_finished":
            self.last_rule = self.rules.get(fields["job_id"], self.last_rule)
        elif event == "progress" and (is_due or fields["done"] in (1, fields["total"])):
            self.shown_at = time.monotonic()
            taken, last = timedelta(seconds=round(self.shown_at - self.started)), f", the last of them {self.last_rule}"
            self._say(f"{fields['done']} of {fields['total']} jobs done after {taken}{last if self.last_rule else ''}")
        elif record.getMessage().startswith("Nothing to be done"):
            self.if_idle()
            self._say(record.getMessage())
            self.say_where_to_look()
            return False
        return event not in (*_PER_JOB, "progress") and record.msg != "Select jobs to execute..."


def _event(record: logging.LogRecord) -> str:
    return str(getattr(getattr(record, "event", None), "value", ""))


def _last_words(logs: Sequence[str]) -> str | None:
    text = Path(logs[0]).read_text("utf-8", "replace") if logs and Path(logs[0]).is_file() else ""
    _, marked, cause = text.rpartition(f"] {FAILED}")
    return cause.strip() if marked else None


def _cause(rule: str, logs: Sequence[str], from_executor: str | None) -> str:
    cause = _last_words(logs) or (from_executor or "").strip() or KILLED
    return f"{rule} failed: {cause}\n  See {' and '.join(logs)}"
