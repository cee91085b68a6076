"""A small builder of ONNX graphs that streams large weights to an external data file."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from earwitness.arrays import Array

CONTRIB_DOMAIN = "com.microsoft"  # of ONNX Runtime's own operators
_ALIGNMENT_BYTES = 65_536  # ONNX Runtime memory-maps aligned weights instead of copying them


class GraphBuilder:
    """Builds one graph. Values are identified by their names."""

    def __init__(self, weights_path: Path) -> None:
        self._weights_path = weights_path
        self._names = (f"v{index}" for index in count())
        self._graph = onnx.GraphProto()

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> str:
        """Declare an input, and return `name`. A string in `shape` names a dynamic dimension."""
        element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_node(
        self,
        operator: str,
        *inputs: str | Array | np.generic,
        outputs: Sequence[str] = (),
        **attributes: Any,
    ) -> str:
        """Add a node, and return its first output.

        An array among `inputs` becomes a constant, and an empty name omits an optional input.
        """
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        outputs = outputs or [self.create_name()]
        self._graph.node.append(onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def create_name(self) -> str:
        """Return an unused name for a value."""
        return next(self._names)

    def reshape(self, value: str, *shape: int, name: str | None = None) -> str:
        """Add a reshape to a constant `shape`, whose output is called `name` if that is given."""
        return self.add_node(
            "Reshape", value, np.array(shape, np.int64), outputs=[name or self.create_name()]
        )

    def cast_to_float(self, value: str) -> str:
        """Add a cast to float32."""
        return self.add_node("Cast", value, to=onnx.TensorProto.FLOAT)

    def save(self, path: Path, outputs: Sequence[str]) -> None:
        """Declare `outputs`, and write the finished graph."""
        self._graph.name = path.stem
        self._graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model = onnx.helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        path.write_bytes(model.SerializeToString())

    def _add_constant(self, value: Array | np.generic) -> str:
        array, name = np.asarray(value), self.create_name()
        if array.nbytes < _ALIGNMENT_BYTES:
            self._graph.initializer.append(onnx.numpy_helper.from_array(array, name))
            return name
        with self._weights_path.open("ab") as file:
            file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
            extent = {"offset": file.tell(), "length": array.nbytes}
            file.write(array.tobytes())
        self._graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[
                onnx.StringStringEntryProto(key=key, value=str(entry))
                for key, entry in {"location": self._weights_path.name, **extent}.items()
            ],
        )
        return name
