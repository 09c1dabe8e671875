"""Exporting the torch network as the graph that `graph.Graph` runs. It needs the extra `dev`."""

import sys
from pathlib import Path

import onnx
import torch
from onnx.external_data_helper import set_external_data
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from nova_engine.network.frozen import build_network
from nova_engine.network.graph import EXPORTED, INPUT


def export_graph(path: Path) -> None:
    """Write the graph, for one image of any size. Its weights are marked as external, to be given when it is loaded."""
    network, side = build_network(EXPORTED).eval(), EXPORTED.multiple
    sides = {axis: side * torch.export.Dim(name, min=2) for axis, name in ((1, "rows"), (2, "columns"))}
    # Optimising would fold the weights into other constants, which no longer have their names.
    program = torch.onnx.export(
        network, (torch.zeros(1, 4 * side, 6 * side),), input_names=[INPUT], dynamic_shapes=[sides], optimize=False
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # These hold the paths of the source files.
    model = program.model_proto
    for tensor in model.graph.initializer:
        if tensor.name in network.state_dict():
            set_external_data(tensor, "weights")
            tensor.ClearField("raw_data")
    onnx.save(model, path)


if __name__ == "__main__":
    export_graph(Path(sys.argv[1]))
