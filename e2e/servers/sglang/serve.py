"""Runs SGLang's own server on loopback, with no GPU and no weights. standin.py replaces the model.

Flags not listed here go to SGLang: --max-running-requests, --max-total-tokens, --api-key, ...
"""

import argparse
import multiprocessing
import os
import tempfile
from pathlib import Path
from unittest import mock

import unused
from tiny import write_model

os.environ.update(
    SGLANG_USE_CPU_ENGINE="1",
    SGLANG_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",
    TOKENIZERS_PARALLELISM="false",
    TORCHDYNAMO_DISABLE="1",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--truth", default=os.devnull, help="file that gets a line of JSON for each request")
    parser.add_argument("--step-ms", type=float, default=25, help="cost of any step")
    parser.add_argument("--prefill-ms", type=float, default=0.05, help="and of each prompt token in it")
    parser.add_argument("--decode-ms", type=float, default=0.3, help="and of each decoding request in it")
    parser.add_argument("--jitter", type=float, default=0, help="relative noise in a step's cost, such as 0.1")
    options, rest = parser.parse_known_args()

    unused.leave_out()

    from sglang.launch_server import run_server
    from sglang.srt.server_args import prepare_server_args

    import standin
    import truth

    standin.install(standin.Costs(options.step_ms, options.prefill_ms, options.decode_ms, options.jitter))
    truth.install(options.truth)
    # Forked, SGLang's three processes share our hooks, and import it once and not three times.
    multiprocessing.set_start_method("fork")
    with tempfile.TemporaryDirectory() as model, mock.patch("multiprocessing.set_start_method"):
        write_model(Path(model))
        run_server(prepare_server_args([
            "--model-path", model, "--load-format", "dummy", "--served-model-name", "tiny",
            "--device", "cpu", "--attention-backend", "torch_native", "--grammar-backend", "none",
            "--sleep-on-idle", *rest, "--host", "127.0.0.1",
        ]))  # fmt: skip


if __name__ == "__main__":
    main()
