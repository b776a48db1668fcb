"""Benchmarks of Starcast and its baselines. See docs/benchmarks.md."""

import os

# These libraries send telemetry by default.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)
