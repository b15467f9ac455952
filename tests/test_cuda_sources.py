"""NVRTC needs no GPU, so every kernel is compiled here for old and new architectures."""

import re
import sys
from pathlib import Path

import pytest

from gpubn.backends.cupy import source

CODES = ["unsigned char", "unsigned short"]
KERNELS = {
    "supports": [
        *(f"pack<{code}>" for code in CODES),
        *(f"supports_{way}<{parts}>" for way in ("mma", "popc") for parts in ("1,1", "3,2", "6,7")),
    ],
    "tables": [
        f"{kernel}<{shape}>" for kernel in ("sum_supports", "rebuild_tables") for shape in ("1,4", "4,8", "12,32")
    ],
    "dependences": ["dependences"],
    "sweep": ["sweep"],
    "histograms": [
        *(f"{kernel}<{code}>" for kernel in ("cell_numbers", "sum_sparse") for code in CODES),
        *(
            f"{kernel}<{code},{count}>"
            for kernel in ("tables", "sum_dense")
            for code in CODES
            for count in ("unsigned", "unsigned long long")
        ),
    ],
}


def test_every_kernel_is_listed():
    files = (Path(__file__).parents[1] / "kernels").glob("*.cu")
    defined = {file.stem: set(re.findall(r"__global__ .*?gpubn_(\w+)\(", file.read_text())) for file in files}
    assert defined == {file: {name.partition("<")[0] for name in names} for file, names in KERNELS.items()}


@pytest.mark.skipif(sys.platform != "linux", reason="the tests install NVRTC only on Linux")
@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
@pytest.mark.parametrize("file", KERNELS)
def test_compiles(file, architecture):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source(file).encode(), f"{file}.cu".encode(), 0, [], [])
    for name in KERNELS[file]:
        nvrtc.nvrtcAddNameExpression(program, f"gpubn_{name}".encode())
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-std=c++17", f"-arch=sm_{architecture}".encode()])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.strip(b"\0").decode()) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    assert ptx.count(b".entry") == len(KERNELS[file])
    assert (b"mma.sync" in ptx) == (file == "supports" and architecture >= 80)
