"""Runs vLLM's own server on loopback, with no GPU and no weights.

Flags that are not listed here go to vLLM. The model is named "tiny".
"""

import argparse
import os
import tempfile
from pathlib import Path

from tiny import write_model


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
        ours += ["--middleware", "truth.StampArrival", "--block-size", "16"]
        args = make_arg_parser(FlexibleArgumentParser()).parse_args([*ours, *vllm_flags, "--host", "127.0.0.1"])
        validate_parsed_serve_args(args)
        args.distributed_executor_backend = executor.SleepingExecutor
        uvloop.run(run_server(args))


if __name__ == "__main__":
    main()
