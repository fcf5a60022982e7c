"""What stands in for the GPU."""

import argparse
import random
import time
from concurrent.futures import Future
from typing import Any, ClassVar

import torch
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput

FIRST_WORD = 13  # lower ids are digits and special tokens; without those, a reply never ends before max_tokens


class Step(Future[ModelRunnerOutput | None]):
    """An output that is ready at a time on the monotonic clock."""

    def __init__(self, output: ModelRunnerOutput | None, due: float) -> None:
        super().__init__()
        self.due = due
        self.set_result(output)

    def result(self, timeout: float | None = None) -> ModelRunnerOutput | None:
        time.sleep(max(0, self.due - time.monotonic()))
        return super().result()


class SleepingExecutor(Executor):
    """Loads no model. A step takes the time that it would cost, and makes up a token for each request."""

    options: ClassVar[argparse.Namespace]  # serve.py's

    def _init_executor(self) -> None:
        self.lengths: dict[str, int] = {}  # by request: the prompt and the output so far
        self.last = Step(None, 0)
        self.page = AttentionSpec(
            block_size=self.cache_config.block_size, num_kv_heads=1, head_size=8, dtype=torch.float16
        )

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def collective_rpc(self, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        blocks = self.options.kv_tokens // self.page.block_size + 1  # vLLM keeps one for itself
        answers: dict[str, list[Any]] = {
            "get_supported_tasks": [("generate",)],
            "get_kv_cache_layer_configs": [{"layer": FullAttentionManager.layer_config(self.page)}],
            "get_supported_kv_cache_layouts": [["LBHNC"]],
            "determine_available_memory": [blocks * self.page.page_size_bytes],
            "compile_or_warm_up_model": [],
        }
        return answers.get(method, [None])

    def check_health(self) -> None:
        pass

    def execute_model(self, step: SchedulerOutput, non_block: bool = False) -> Any:
        """Starts a step once the one before it has ended. vLLM then asks sample_tokens for its output."""
        for gone in step.finished_req_ids:
            self.lengths.pop(gone, None)
        cached = step.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in step.scheduled_new_reqs:
            self.lengths.setdefault(new.req_id, len(new.prompt_token_ids))
            computed[new.req_id] = new.num_computed_tokens

        ms, tokens = self.options.step_ms, []
        for request, count in step.num_scheduled_tokens.items():
            # More than one token is a prompt, a chunk of one, or a preempted request that is computed again.
            ms += self.options.decode_ms if count == 1 else self.options.prefill_ms * count
            caught_up = computed[request] + count >= self.lengths[request]
            self.lengths[request] += caught_up
            tokens.append([random.randrange(FIRST_WORD, self.model_config.get_vocab_size())] if caught_up else [])

        output = ModelRunnerOutput(req_ids=list(step.num_scheduled_tokens), sampled_token_ids=tokens)
        if not tokens:
            return Step(output, 0) if non_block else output
        ms *= random.lognormvariate(0, self.options.jitter)
        self.last = Step(output, max(self.last.due, time.monotonic()) + ms / 1000)
        return Step(None, 0) if non_block else None

    def sample_tokens(self, grammar_output: Any, non_block: bool = False) -> Any:
        return self.last if non_block else self.last.result()
