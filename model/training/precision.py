"""Selects the dtype of matrix multiplication in training.

A CPU uses bfloat16 if it has instructions for it. Otherwise it uses float32, which is much faster
than emulated bfloat16. A GPU always uses float32: under autocast, cuDNN's LSTM runs in float16 even
if bfloat16 is requested, and small gradients would then underflow.
"""

import os
import re

import torch

# The values of oneDNN's instruction set limit that exclude AVX-512's bfloat16 instructions.
_LIMITS_WITHOUT_BFLOAT16 = re.compile(r"SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", re.IGNORECASE)


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has the instructions, and no environment variable disables them."""
    isa_limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    return (
        bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        and torch.backends.cpu.get_cpu_capability() == "AVX512"  # It obeys ATEN_CPU_CAPABILITY.
        and not _LIMITS_WITHOUT_BFLOAT16.fullmatch(isa_limit)
    )


def enable_mixed_precision() -> torch.autocast:
    """Return a context that autocasts to the CPU's fastest dtype. It does not affect a GPU."""
    return torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bfloat16())
