"""The CPU's core count and instruction set."""

import platform
from functools import cache
from typing import Literal

import numpy as np

type Precision = Literal["float32", "int8", "int8-paired"]


@cache
def get_usable_core_count() -> int:
    """Return the number of physical cores, or fewer under a container limit or affinity mask."""
    import loky  # slow to import; an explicit thread count skips it

    return int(loky.cpu_count(only_physical_cores=True))


@cache
def get_int8_precision() -> Precision:
    """Return the int8 format that this CPU multiplies without saturation.

    Without VNNI, x86 adds each pair of adjacent products in 16 bits, which needs "int8-paired".
    """
    has_vnni = "AVX512_ICL" in np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    is_arm = platform.machine().lower() in {"arm64", "aarch64"}
    return "int8" if has_vnni or is_arm else "int8-paired"
