"""Writes each request's true times, from SGLang's own stamps, as e2e/internal/rig/truth.go reads them.

The hooks decide nothing.
"""

import json
import multiprocessing
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sglang.srt.entrypoints.http_server import app
from sglang.srt.managers.req import Req
from sglang.srt.managers.schedule_batch import ScheduleBatch
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.observability.req_time_stats import convert_time_to_realtime
from starlette.types import ASGIApp, Receive, Scope, Send

Arrival = tuple[str, float]  # the X-Request-Id, and when the HTTP server first saw the request

arrival: ContextVar[Arrival] = ContextVar("arrival")


class NoteArrival:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", []))
        arrival.set((headers.get(b"x-request-id", b"").decode(), time.time()))
        await self.app(scope, receive, send)


@dataclass
class Open:
    """What the scheduler does not keep of a request."""

    queued: float | None
    preempted: list[float] = field(default_factory=list)
    resumed: list[float] = field(default_factory=list)


class Writer:
    """Made before the processes fork. note_sent runs in the HTTP server's, the rest in the scheduler's."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.sent: multiprocessing.Queue[tuple[str, Arrival]] = multiprocessing.get_context("fork").Queue()
        self.arrivals: dict[str, Arrival] = {}
        self.open: dict[str, Open] = {}

    def note_sent(self, _: TokenizerManager, message: Any) -> None:
        for request in getattr(message, "batch", [message]):
            if hasattr(request, "input_ids"):
                self.sent.put((request.rid, arrival.get(("", time.time()))))

    def note_queued(self, _: Scheduler, request: Req, *_args: Any, **_kwargs: Any) -> None:
        now = time.time()
        if request.rid in self.open:
            self.open[request.rid].preempted.append(now)
        else:
            self.open[request.rid] = Open(queued=now)

    def note_step(self, _: Scheduler, batch: ScheduleBatch, *_args: Any) -> None:
        for request in batch.reqs:
            state = self.open.get(request.rid)
            if state and len(state.resumed) < len(state.preempted):
                state.resumed.append(time.time())

    def note_result(self, _: Scheduler, batch: ScheduleBatch, _result: Any) -> None:
        for request in batch.reqs:
            if request.finished():
                self.write(request, aborted=request.finished_reason.to_json()["type"] == "abort")

    def note_abort(self, _: Scheduler, _message: Any, request: Req) -> None:
        self.write(request, aborted=True)

    def write(self, request: Req, aborted: bool) -> None:
        ended = time.time()
        state = self.open.pop(request.rid, None)
        if state is None:  # with overlap, a finished request is in one more step
            return
        while request.rid not in self.arrivals:
            rid, seen = self.sent.get(timeout=30)
            self.arrivals[rid] = seen
        request_id, arrived = self.arrivals.pop(request.rid)
        line = {
            "id": request_id,
            "server_id": request.rid,
            "arrived": arrived,
            "queued": state.queued,
            "started": unix(request.time_stats.forward_entry_time),
            "first_token": unix(request.time_stats.prefill_finished_time),
            "ended": ended,
            "aborted": aborted,
            "preempted": state.preempted,
            "resumed": state.resumed,
            "prompt_tokens": len(request.origin_input_ids),
            "cached_tokens": request.cached_tokens,
            "output_tokens": len(request.output_ids),
        }
        with open(self.path, "a") as file:
            print(json.dumps(line), file=file)


def unix(stamp: float) -> float | None:
    return convert_time_to_realtime(stamp) if stamp else None


def after(owner: type, name: str, hook: Callable[..., None]) -> None:
    """Calls hook, with the same arguments, after each call of a method."""
    method = getattr(owner, name)

    def hooked(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        hook(*args, **kwargs)
        return result

    setattr(owner, name, hooked)


def install(path: str) -> None:
    writer = Writer(path)
    build = app.build_middleware_stack
    app.build_middleware_stack = lambda: NoteArrival(build())
    after(TokenizerManager, "_dispatch_to_scheduler", writer.note_sent)
    after(Scheduler, "_add_request_to_queue", writer.note_queued)
    after(Scheduler, "run_batch", writer.note_step)
    after(Scheduler, "process_batch_result", writer.note_result)
    after(Scheduler, "send_abort_output", writer.note_abort)
