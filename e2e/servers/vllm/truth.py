"""Writes down each request's true times, as rig.Truth reads them. It decides nothing."""

import json
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreEventType, EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.request import Request, RequestStatus

arrival: ContextVar[tuple[str, float]] = ContextVar("arrival")  # the X-Request-Id and the time


class StampArrival:
    """The outermost ASGI middleware."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        request_id = dict(scope.get("headers", ())).get(b"x-request-id", b"")
        arrival.set((request_id.decode("latin-1"), time.time()))
        await self.app(scope, receive, send)


@dataclass
class Truth:
    """Times are Unix seconds."""

    id: str
    server_id: str
    arrived: float
    prompt_tokens: int
    queued: float | None = None
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None
    aborted: bool = False
    preempted: list[float] = field(default_factory=list)
    resumed: list[float] = field(default_factory=list)
    cached_tokens: int = 0
    output_tokens: int = 0


def after(owner: type, name: str, observe: Callable[..., None]) -> None:
    """Has a method call observe with its own arguments, once it has run."""
    method = getattr(owner, name)

    def observed(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        observe(*args, **kwargs)
        return result

    setattr(owner, name, observed)


def watch(path: str) -> None:
    """Hooks into the API server and into the scheduler, whose process must be forked after this."""
    truths: dict[str, Truth] = {}
    file = open(path, "a", buffering=1)  # noqa: SIM115 (open for the life of the process)
    assign_request_id = InputProcessor.assign_request_id

    def carry_arrival(request: EngineCoreRequest) -> None:
        """The sampling parameters take the arrival to the scheduler's process."""
        assign_request_id(request)
        params = request.sampling_params
        params.extra_args = {**(params.extra_args or {}), "arrival": arrival.get(("", request.arrival_time))}

    def on_event(request: Request, kind: EngineCoreEventType, timestamp: float | None = None) -> None:
        at = time.time() - (time.monotonic() - timestamp if timestamp else 0)
        if kind == EngineCoreEventType.QUEUED:
            request_id, arrived = request.sampling_params.extra_args["arrival"]
            truths[request.request_id] = Truth(request_id, request.request_id, arrived, request.num_prompt_tokens, at)
            return
        truth = truths[request.request_id]
        if kind == EngineCoreEventType.PREEMPTED:
            truth.preempted.append(at)
        elif truth.started:
            truth.resumed.append(at)
        else:
            truth.started = at
            truth.cached_tokens = request.prefill_stats.num_cached_tokens

    def on_output(request: Request, *_: Any) -> None:
        truth = truths.get(request.request_id)
        if truth and not truth.first_token:
            truth.first_token = time.time()

    def on_end(_scheduler: Scheduler, request: Request, *_args: Any, **_kwargs: Any) -> None:
        truth = truths.pop(request.request_id, None)  # there are no events with --disable-log-stats
        if truth:
            truth.ended = time.time()
            truth.aborted = request.status == RequestStatus.FINISHED_ABORTED
            truth.output_tokens = request.num_output_tokens
            print(json.dumps(asdict(truth)), file=file)

    InputProcessor.assign_request_id = staticmethod(carry_arrival)
    after(Request, "record_event", on_event)
    after(Request, "append_output_token_ids", on_output)
    after(Scheduler, "_free_request", on_end)
