"""A DJL Serving handler with no model: a step of the rolling batch sleeps, and makes up a token for each request.

The queue, the rolling batch, the parsing of requests and the formats of replies are DJL's own. A word is a token.
"""

import json
import os
import random
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from djl_python import Input, Output
from djl_python.input_parser import parse_input_with_formatter
from djl_python.properties_manager.properties import Properties
from djl_python.request import Request
from djl_python.request_io import Token
from djl_python.rolling_batch.rolling_batch import RollingBatch
from djl_python.utils import rolling_batch_inference

DEFAULT_TOKENS = 30  # as in DJL's own handlers


class Tokenizer:
    def apply_chat_template(self, messages: list[dict[str, str]], **_: Any) -> str:
        return "".join(f"{message['role']} {message['content']} " for message in messages) + "assistant"


@dataclass
class Truth:
    """A request's true times, as e2e/internal/rig/truth.go reads them."""

    id: str
    arrived: float
    started: float
    prompt_tokens: int
    first_token: float | None = None
    ended: float | None = None
    output_tokens: int = 0


class SleepingBatch(RollingBatch):
    def __init__(self, options: dict[str, str]) -> None:
        super().__init__(Properties(**options))
        self.options = options
        self.truths: dict[int, Truth] = {}
        self.arrivals: dict[str, Input] = {}  # of this step's requests, with the headers that Arrivals.java adds

    def preprocess_requests(self, requests: list[Request]) -> None:
        pass

    def inference(self, new_requests: list[Request]) -> Any:
        began, decoding = time.time(), len(self.active_requests)
        self.add_new_requests(new_requests)
        prompt_tokens = sum(self.start(request, began) for request in new_requests)
        ms = self.cost("step_ms") + self.cost("prefill_ms") * prompt_tokens + self.cost("decode_ms") * decoding
        time.sleep(max(0, began + ms * random.lognormvariate(0, self.cost("jitter")) / 1000 - time.time()))
        for request in self.active_requests:
            self.add_token(request)
        return self.postprocess_results()

    def cost(self, name: str) -> float:
        return float(self.options[name])

    def start(self, request: Request, now: float) -> int:
        words = request.input_text.split()
        request.request_output.prompt_tokens_details = [Token(0, word) for word in words]
        request_id = request.get_client_request_id()
        arrival = self.arrivals[request_id]
        Path(arrival.get_property("X-Started-File")).touch()
        self.truths[request.id] = Truth(request_id, float(arrival.get_property("X-Arrived")), now, len(words))
        return len(words)

    def add_token(self, request: Request) -> None:
        truth, word = self.truths[request.id], random.randrange(13, 1000)
        truth.first_token = truth.first_token or time.time()
        truth.output_tokens += 1
        last = truth.output_tokens >= request.parameters.get("max_new_tokens", DEFAULT_TOKENS)
        request.set_next_token(Token(word, f" w{word}", -1.0), last, "length" if last else None)
        if last:
            truth.ended = time.time()
            with open(os.environ["TRUTH_FILE"], "a") as file:
                print(json.dumps(asdict(self.truths.pop(request.id))), file=file)


batch: SleepingBatch | None = None


def handle(inputs: Input) -> Output | None:
    global batch
    batch = batch or SleepingBatch(inputs.get_properties())
    if inputs.is_empty():  # DJL is loading the model
        return None
    parsed = parse_input_with_formatter(inputs, configs=batch.configs, tokenizer=Tokenizer(), rolling_batch=batch)
    batch.arrivals = {item.get_property("requestId"): item for item in parsed.batch}
    return rolling_batch_inference(parsed, inputs, Output(), batch)
