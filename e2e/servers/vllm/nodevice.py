"""The platform on which vLLM finds itself."""

from typing import Any

from vllm.platforms.cpu import CpuPlatform


class NoDevicePlatform(CpuPlatform):
    """A processor on which no kernel runs, so it needs none and leaves the scheduler's settings alone."""

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        pass

    @classmethod
    def import_kernels(cls) -> None:
        pass
