"""What stands in for the GPU: a step takes the time that it would cost, and makes up its tokens.

The HTTP server, tokenizer manager, scheduler, radix cache, KV pool and detokenizer are SGLang's own.
"""

import random
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.schedule_batch import ScheduleBatch
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.managers.tp_worker import TpModelWorker
from sglang.srt.managers.utils import GenerationBatchResult

FIRST_WORD = 13  # no lower id is made up, so a reply never ends before its limit


@dataclass(frozen=True)
class Costs:
    step_ms: float
    prefill_ms: float  # for each prompt token in a step
    decode_ms: float  # for each decoding request in a step
    jitter: float

    def seconds(self, batch: ScheduleBatch) -> float:
        if batch.forward_mode.is_decode():
            work = self.decode_ms * len(batch.reqs)
        else:
            work = self.prefill_ms * batch.extend_num_tokens
        return (self.step_ms + work) * random.lognormvariate(0, self.jitter) / 1000


def install(costs: Costs) -> None:
    """As on a GPU, launching a step returns at once, and reading its result waits for it.

    SGLang's overlap scheduler depends on that: it plans a step while the one before still runs.
    """
    ends: deque[float] = deque()  # of the steps launched and not yet read
    process_result = Scheduler.process_batch_result

    def launch(worker: TpModelWorker, batch: ScheduleBatch, **_: Any) -> GenerationBatchResult:
        start = max([time.monotonic(), *ends])
        ends.append(start + costs.seconds(batch))
        return GenerationBatchResult(
            logits_output=LogitsProcessorOutput(next_token_logits=None),
            next_token_ids=torch.randint(FIRST_WORD, worker.model_config.vocab_size, (len(batch.reqs),)),
        )

    def await_result(scheduler: Scheduler, batch: ScheduleBatch, result: GenerationBatchResult) -> None:
        time.sleep(max(0, ends.popleft() - time.monotonic()))
        process_result(scheduler, batch, result)

    TpModelWorker.forward_batch_generation = launch
    Scheduler.process_batch_result = await_result
