"""The orchestration of ssl-sweep. Only the names in `__all__` are public."""

from sweep.pipeline.execute import run_sweep

__all__ = ["run_sweep"]
