"""The bundled architecture as a graph for ONNX Runtime, which on a CPU starts and runs faster than torch.

`scripts/graph` exports it from the torch network. It holds no weights, so it serves for retrained models too.
"""

import os
from collections.abc import Mapping

import numpy as np

from nova_engine.geometry.ellipses import Floats
from nova_engine.network.architecture import Architecture
from nova_engine.network.model_paths import bundled_graph
from nova_engine.parallel import MOST_THREADS, core_count

EXPORTED = Architecture()
INPUT = "snr_image"
_FATAL = 4


class Graph:
    """A network of the architecture `EXPORTED`, with these weights. Several threads may call it at once."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        # ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL  # An error is raised as well, and Nova words it for the user.
        # Tiles already run side by side. Its own threads take as many cores again, and leave them to the fit when idle.
        options.intra_op_num_threads = 1 + min(max(core_count() - MOST_THREADS, 0), MOST_THREADS)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in weights.values()]
        options.add_external_initializers(list(weights), values)
        try:
            self._session = onnxruntime.InferenceSession(bundled_graph(), options, providers=["CPUExecutionProvider"])
        except Fail as error:
            raise ValueError("These weights are not those of the exported architecture.") from error

    def __call__(self, snr_images: Floats) -> list[Floats]:
        """Return what `Network.forward` would."""
        try:
            return self._session.run(None, {INPUT: snr_images})
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            if "Failed to allocate memory" in str(error):
                raise MemoryError from error
            raise

    def release_memory(self) -> None:
        """Give back the memory that it keeps between calls, which for large tiles is some hundred megabytes each."""
        import onnxruntime

        options = onnxruntime.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self._session.run(None, {INPUT: np.zeros((1, EXPORTED.multiple, EXPORTED.multiple), np.float32)}, options)
