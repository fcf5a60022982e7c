"""Streams with each official client at once, and prints what came of it, a JSON line each.

Usage: late.py KIND URL KEY PROMPT MODEL, where KIND is llamacpp or ollama.
"""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import anthropic
import ollama
import openai

KIND, URL, KEY, PROMPT, MODEL = sys.argv[1:]
TOKENS = 8


def openai_chat() -> bool:
    client = openai.OpenAI(base_url=URL + "/v1", api_key=KEY, max_retries=0)
    stream = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": PROMPT}], max_tokens=TOKENS, stream=True
    )
    return [chunk.choices[0].finish_reason for chunk in stream][-1] is not None


def anthropic_messages() -> bool:
    client = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0)
    stream = client.messages.create(
        model=MODEL, messages=[{"role": "user", "content": PROMPT}], max_tokens=TOKENS, stream=True
    )
    kinds = [event.type for event in stream]
    return bool(kinds[0] == "message_start" and kinds[-1] == "message_stop")


def ollama_generate() -> bool:
    client = ollama.Client(host=URL, headers={"Authorization": "Bearer " + KEY})
    parts = list(client.generate(model=MODEL, prompt=PROMPT, options={"num_predict": TOKENS}, stream=True))
    return bool(parts[-1].done)


def report(call: Callable[[], bool]) -> str:
    try:
        return json.dumps({"call": call.__name__, "whole": call()})
    except (openai.APIError, anthropic.APIError, ollama.ResponseError) as error:
        return json.dumps({"call": call.__name__, "raised": str(error)})


with ThreadPoolExecutor() as pool:
    print("\n".join(pool.map(report, [ollama_generate] if KIND == "ollama" else [openai_chat, anthropic_messages])))
