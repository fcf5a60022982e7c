"""Calls each API named in APIS with its official client, whole and streamed.

Prints a line of JSON for each call: what the client saw, under the names of the Record's fields.
"""

import json
import os
from collections.abc import Iterable
from typing import Any

import anthropic
import ollama
import openai

URL, KEY, TOKENS = os.environ["PROXY_URL"], os.environ["PROXY_KEY"], int(os.environ["TOKENS"])
MESSAGES: Any = [{"role": "user", "content": "w20 w21"}]
OPENAI = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, max_retries=0)


def saw(path: str, stream: bool, text: Iterable[str | None], **fields: int | None) -> None:
    words = "".join(piece or "" for piece in text).split()
    print(json.dumps({"words": len(words), "record": {"path": path, "stream": stream, **fields}}))


def counts(usage: Any) -> dict[str, int]:
    return {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}


def chat() -> None:
    whole = OPENAI.chat.completions.create(model="tiny", messages=MESSAGES, max_tokens=TOKENS)
    saw("/v1/chat/completions", False, [whole.choices[0].message.content], **counts(whole.usage))


def chat_stream() -> None:
    path = "/v1/chat/completions"
    request: Any = {"model": "tiny", "messages": MESSAGES, "max_tokens": TOKENS}
    chunks = OPENAI.chat.completions.create(**request, stream=True)
    saw(path, True, (chunk.choices[0].delta.content for chunk in chunks))

    *chunks, last = OPENAI.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    saw(path, True, (chunk.choices[0].delta.content for chunk in chunks), **counts(last.usage))


def completions() -> None:
    request: Any = {"model": "tiny", "prompt": "w20 w21", "max_tokens": TOKENS}
    whole = OPENAI.completions.create(**request)
    saw("/v1/completions", False, [whole.choices[0].text], **counts(whole.usage))
    chunks = OPENAI.completions.create(**request, stream=True)
    saw("/v1/completions", True, (chunk.choices[0].text for chunk in chunks))


def responses() -> None:
    request: Any = {"model": "tiny", "input": "w20 w21", "max_output_tokens": TOKENS}
    whole = OPENAI.responses.create(**request)
    saw("/v1/responses", False, [whole.output_text], output_tokens=whole.usage.output_tokens)
    last = list(OPENAI.responses.create(**request, stream=True))[-1].response
    saw("/v1/responses", True, [last.output_text], output_tokens=last.usage.output_tokens)


def messages() -> None:
    client = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0)
    request: Any = {"model": "tiny", "messages": MESSAGES, "max_tokens": TOKENS}
    whole = client.messages.create(**request)
    saw("/v1/messages", False, [whole.content[0].text], output_tokens=whole.usage.output_tokens)
    with client.messages.stream(**request) as stream:
        pieces = list(stream.text_stream)
        saw("/v1/messages", True, pieces, output_tokens=stream.get_final_message().usage.output_tokens)


def ollama_chat() -> None:
    client = ollama.Client(host=URL, headers={"Authorization": f"Bearer {KEY}"})
    request: Any = {"model": "tiny", "messages": MESSAGES, "options": {"num_predict": TOKENS}}
    whole = client.chat(**request)
    saw("/api/chat", False, [whole.message.content], output_tokens=whole.eval_count)
    saw("/api/chat", True, (part.message.content for part in client.chat(**request, stream=True)))


APIS = {api.__name__: api for api in (chat, chat_stream, completions, responses, messages, ollama_chat)}

for name in os.environ["APIS"].split():
    APIS[name]()
