"""Measures the GPU energy of a part of a program that runs in a Slurm job, or under `stepwatt run`.

    with stepwatt.phase("epoch", samples=len(dataset)) as epoch:
        train()
    print(epoch.joules)

A mark only notes the time. A thread sends the marks to the node's sidecar, which does the measuring. Nothing here
raises an error into the program: a problem is logged once, as a warning of the logger "stepwatt".
"""

from __future__ import annotations

import collections
import itertools
import json
import logging
import multiprocessing.util
import os
import socket
import threading
import time
from typing import Any, SupportsFloat

__all__ = ["Phase", "phase"]

# The sidecar's limits.
_MAX_NAME = 64
_MAX_COUNTS = 8
_MAX_COUNT = 1e18
_MAX_REQUEST_BYTES = 16000
_SHORTEST_PHASE = 0.2  # seconds

# How many phases may wait to be sent, under one name and in all. Of further ones, only the counts are sent.
_MAX_WAITING_BY_NAME = 100
_MAX_WAITING = 2000
_MAX_UNTIMED_NAMES = 256

# These are in seconds.
_SEND_EVERY = 0.2
_ANSWER_LIMIT = 1.0
_RESTART_TIME = 2.0  # a sidecar that is silent for longer is taken to be down
_RESULT_LIMIT = 3.5
_ASK_EVERY = 0.1

_Json = dict[str, Any]


def phase(name: str, /, **counts: SupportsFloat) -> Phase:
    """Gives a phase for a `with` statement. The counts are the work that it does, such as `samples=50000`."""
    return Phase(name, counts)


class Phase:
    """One stretch of time. Phases may nest, and those with one name add up in the step's record."""

    def __init__(self, name: str, counts: dict[str, SupportsFloat]) -> None:
        self.name = name
        self.seconds: float | None = None  # set when it ends
        self._counts = _usable(counts)
        self._began = 0.0
        self._id: str | None = None  # None unless the sidecar has been told of it and has yet to give its joules
        self._joules: float | None = None
        self._owner = _sender.token

    def __enter__(self) -> Phase:
        self.seconds = self._joules = None
        self._owner = _sender.token
        self._began = time.monotonic()
        self._id = _sender.begin(self.name, self._counts)
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds = time.monotonic() - self._began
        if self._id is not None and self._owner is _sender.token:
            _sender.end(self._id)

    @property
    def joules(self) -> float | None:
        """What the step's GPUs on this node used, or None if that is unknown or the phase has not ended.

        Just after the end, this waits for the GPUs' next count: usually for half a second, and never for over five.
        """
        measurable = self.seconds is not None and self.seconds >= _SHORTEST_PHASE
        if self._id is not None and measurable and self._owner is _sender.token:
            result = _sender.result(self._id)
            if result is not None:
                joules = result.get("joules")
                self._id, self._joules = None, None if joules is None else float(joules)
        return self._joules


def _is_name(name: object) -> bool:
    return isinstance(name, str) and name.isprintable() and bool(name.strip()) and len(name) <= _MAX_NAME


def _usable(counts: dict[str, SupportsFloat]) -> dict[str, float]:
    usable: dict[str, float] = {}
    for name, count in counts.items():
        try:
            number = float(count)
        except (TypeError, ValueError, OverflowError, RuntimeError):  # the last is PyTorch's, for a whole tensor
            number = -1
        if _is_name(name) and 0 <= number <= _MAX_COUNT and len(usable) < _MAX_COUNTS:
            usable[name] = number
        else:
            _warn("count", f"the count {name!r} is left out: a phase has up to {_MAX_COUNTS}, each from 0 to 1e18")
    return usable


_warned: set[str] = set()


def _warn(kind: str, message: str) -> None:
    if kind not in _warned:
        _warned.add(kind)
        logging.getLogger("stepwatt").warning("stepwatt: %s", message)


def _socket_path() -> str:
    return os.environ.get("STEPWATT_SOCKET") or "/run/stepwatt/status.sock"


def _request(method_and_route: str, body: str = "") -> tuple[int, _Json]:
    """Gives the status and the answer. It raises OSError if the sidecar does not answer, or asks for a later try."""
    path = _socket_path()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_LIMIT)
        connection.connect("\0" + path[1:] if path.startswith("@") else path)
        request = f"{method_and_route} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        connection.sendall(request.encode(), socket.MSG_NOSIGNAL)
        with connection.makefile("rb") as stream:
            head, _, text = stream.read().partition(b"\r\n\r\n")
    try:
        status, answer = int(head.split()[1]), dict(json.loads(text))
    except (IndexError, TypeError, ValueError) as error:
        raise OSError("the answer was cut short, or the sidecar is too old for phases") from error
    if status in (429, 503):
        raise OSError(answer.get("error"))
    return status, answer


class _Sender:
    """Sends one process's marks, in order. The sidecar knows by their serials which it has had before."""

    def __init__(self) -> None:
        # A phase holds this and not the sender, so that it can be pickled. Its copies then send nothing.
        self.token = object()
        self._ids = itertools.count()
        # An exec keeps the process's identity, so the serials must not start again from 1.
        self._serials = itertools.count(time.time_ns() // 1000)
        self._down = False  # nothing waits for the sidecar until it has answered again

        self._changed = threading.Condition()  # guards the rest
        self._started = False
        self._hurried = False
        self._waiting: list[_Json] = []
        self._waiting_by_name: collections.Counter[str] = collections.Counter()
        self._untimed: dict[str, _Json] = {}
        self._unsent: collections.deque[str] = collections.deque()  # encoded; only the thread changes it

    def begin(self, name: str, counts: dict[str, float]) -> str | None:
        """Gives the phase's id, or None if it will not be timed."""
        if not _is_name(name):
            _warn("name", f"the phase {name!r:.80} is left out: a name has up to {_MAX_NAME} printable characters")
            return None
        with self._changed:
            if self._waiting_by_name[name] >= _MAX_WAITING_BY_NAME or len(self._waiting) >= 2 * _MAX_WAITING:
                self._add_untimed(name, counts)
                return None
            phase_id = str(next(self._ids))
            self._waiting_by_name[name] += 1
            self._add({"id": phase_id, "name": name, "counts": counts})
            return phase_id

    def end(self, phase_id: str) -> None:
        with self._changed:
            self._add({"id": phase_id, "end": True})

    def _add(self, mark: _Json) -> None:
        mark["at"] = time.time()
        self._waiting.append(mark)
        if not self._started:
            self._start()
        if len(self._waiting) == 1:
            self._changed.notify_all()

    def _add_untimed(self, name: str, counts: dict[str, float]) -> None:
        if name not in self._untimed and len(self._untimed) == _MAX_UNTIMED_NAMES:
            return
        mark = self._untimed.setdefault(name, {"name": name, "untimed": 0, "counts": {}})
        mark["untimed"] += 1
        totals = mark["counts"]
        for what, count in counts.items():
            if what in totals or len(totals) < _MAX_COUNTS:
                totals[what] = min(totals.get(what, 0) + count, _MAX_COUNT)

    def _start(self) -> None:
        self._started = True
        try:
            threading.Thread(target=self._run, name="stepwatt", daemon=True).start()
        except RuntimeError as error:
            self._give_up(error)
        # Unlike atexit, this also runs in the children of multiprocessing.
        multiprocessing.util.Finalize(None, self._flush, exitpriority=0)

    def _run(self) -> None:
        silent_since = None
        while True:
            self._take_waiting()
            try:
                while self._unsent:
                    self._send_some()
                    silent_since, self._down = None, False
            except OSError as error:
                silent_since = silent_since or time.monotonic()
                path = _socket_path()
                never_ran = not path.startswith("@") and not os.path.isdir(os.path.dirname(path) or ".")
                if never_ran or time.monotonic() - silent_since >= _RESTART_TIME:
                    self._give_up(error)
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._hurried, _SEND_EVERY)
                self._hurried = False

    def _take_waiting(self) -> None:
        """Returns once there is something to send. While old marks are unsent, new ones go on waiting."""
        if self._unsent:
            return
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            for mark in itertools.chain(self._waiting, self._untimed.values()):
                mark["serial"] = next(self._serials)
                self._unsent.append(json.dumps(mark, separators=(",", ":")))
            self._waiting.clear()
            self._waiting_by_name.clear()
            self._untimed.clear()

    def _send_some(self) -> None:
        sizes = itertools.accumulate(len(mark) + 1 for mark in self._unsent)
        marks = [mark for mark, size in zip(self._unsent, sizes) if size < _MAX_REQUEST_BYTES]
        _, answer = _request("POST /v1/marks", f"[{','.join(marks)}]")
        reason = answer.get("error") or answer.get("refused")
        if reason:
            _warn("sidecar", f"some phases are not measured: {reason}")
        for _ in marks:
            self._unsent.popleft()

    def _give_up(self, reason: object) -> None:
        _warn("sidecar", f"going on without measuring phases, as no sidecar answers on {_socket_path()}: {reason}")
        with self._changed:
            self._down = True
            self._changed.notify_all()

    def _flush(self) -> bool:
        """Waits briefly for all marks to be sent, and says whether they were."""

        def sent() -> bool:
            return not self._waiting and not self._unsent

        with self._changed:
            self._hurried = not sent() and not self._down
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: sent() or self._down, _RESTART_TIME):
                self._give_up("timed out")
            return sent()

    def result(self, phase_id: str) -> _Json | None:
        """Gives the sidecar's last word on a phase, or None if it has not come in time."""
        began = time.monotonic()
        if not self._flush():
            return None
        while not self._down and time.monotonic() - began < _RESULT_LIMIT:
            try:
                status, answer = _request(f"GET /v1/marks/{phase_id}")
            except OSError as error:
                if time.monotonic() - began >= _RESTART_TIME:
                    self._give_up(error)
            else:
                if status != 200 or answer.get("settled"):
                    return answer
            time.sleep(_ASK_EVERY)
        return None


def _start_afresh() -> None:
    """A forked child has no thread, and must not send its parent's marks."""
    global _sender
    _sender = _Sender()


_sender = _Sender()
os.register_at_fork(after_in_child=_start_afresh)
