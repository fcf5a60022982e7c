"""Runs vLLM's own server on loopback, with no GPU and no weights.

Flags that are not listed here go to vLLM. The model is named "tiny". The words w13 to w999 and the digits are a
token each. Any other word is one token too, but always the same one, so plain English hits the prefix cache.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

VOCABULARY = 1000
CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}assistant"


def write_model(folder: Path) -> None:
    """Writes a configuration and a tokenizer."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = ["<unk>", "<s>", "</s>", *"0123456789"] + [f"w{i}" for i in range(13, VOCABULARY)]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d|\S+"), "removed", invert=True)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(folder)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 131072,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "dtype": "float16",
    }
    (folder / "config.json").write_text(json.dumps(config))


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, allow_abbrev=False, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--truth", default=os.devnull, help="JSON Lines file that gets each request's true times")
    parser.add_argument("--step-ms", type=float, default=25, help="the cost of any step")
    parser.add_argument("--prefill-ms", type=float, default=0.05, help="and of each prompt token in it")
    parser.add_argument("--decode-ms", type=float, default=0.3, help="and of each decoding request in it")
    parser.add_argument("--jitter", type=float, default=0, help="relative noise in a step's cost, such as 0.1")
    parser.add_argument("--kv-tokens", type=int, default=131072, help="must hold --max-model-len")
    return parser.parse_known_args()


def main() -> None:
    options, vllm_flags = parse_options()
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        HF_HUB_OFFLINE="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_WORKER_MULTIPROC_METHOD="fork",  # so the engine inherits what is set up below
        OMP_NUM_THREADS="1",
        TOKENIZERS_PARALLELISM="false",
    )

    # vLLM reads those variables, and chooses its platform, while it is imported.
    import vllm.platforms

    vllm.platforms.builtin_platform_plugins = {"cpu": lambda: "nodevice.NoDevicePlatform"}

    import uvloop
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.entrypoints.launchers.api_server.entry import run_server
    from vllm.model_executor.models import registry
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    import executor
    import truth

    # vLLM would inspect the model's class in a new interpreter, which has no platform.
    registry._run_in_subprocess = lambda inspect: inspect()
    executor.SleepingExecutor.options = options
    truth.watch(options.truth)

    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder))
        ours = ["--model", folder, "--served-model-name", "tiny", "--enforce-eager", "--no-async-scheduling"]
        ours += ["--middleware", "truth.StampArrival"]
        args = make_arg_parser(FlexibleArgumentParser()).parse_args([*ours, *vllm_flags, "--host", "127.0.0.1"])
        validate_parsed_serve_args(args)
        args.distributed_executor_backend = executor.SleepingExecutor
        uvloop.run(run_server(args))


if __name__ == "__main__":
    main()
