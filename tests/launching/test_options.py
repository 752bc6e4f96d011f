"""Compiler options, and source from a user's own files, mean the same on the GPU and in the emulator."""

import numpy as np
import pytest

from opperf import Kernel
from opperf.kernel import _program

SOURCE = "#include <cuda_fp16.h>\n__global__ void put(REAL* x) { x[0] = N; }"


def result(backend, source, options=()):
    x = backend.xp.zeros(1, np.float32)
    Kernel(source, "put", options)(1, 1, (x,))
    return float(x[0])


@pytest.mark.parametrize("number", [("-DN=4",), ("-D", "N=4"), ("--define-macro=N=4",)])
def test_macros_with_short_names_in_each_spelling(backend, number):
    assert result(backend, SOURCE, ("-DREAL=float", *number)) == 4


def test_a_macro_can_be_undefined(backend):
    source = "__global__ void put(float* x) {\n#ifndef GONE\nx[0] = 1;\n#endif\n}"
    assert result(backend, source, ("-DGONE", "-UGONE")) == 1


def test_a_type_from_an_option_is_checked(backend):
    with pytest.raises(TypeError, match="needs a float64 array"):
        result(backend, SOURCE, ("-DREAL=double", "-DN=4"))


def test_options_as_one_string_are_refused():
    with pytest.raises(TypeError, match=r"options=\('-DN=4',\)"):
        Kernel(SOURCE, "put", "-DN=4")


def test_an_edited_header_is_compiled_again(backend, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "outer.h").write_text('#include "inner.h"\n')
    source = '#include "mine/outer.h"\n__global__ void put(float* x) { x[0] = VALUE; }'
    for value in (1, 2):
        (tmp_path / "mine" / "inner.h").write_text(f"#define VALUE {value}\n")
        _program.cache_clear()  # as in a new process
        assert result(backend, source, (f"-I{tmp_path}",)) == value


def test_source_saved_on_windows(backend):
    source = '\ufeff#include "vector.cuh"\r\n__global__ void put(float* x) {\r\nx[0] = 3;\r\n}\r\n'
    assert result(backend, source) == 3
