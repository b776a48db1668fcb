import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from starcast.model.runtime.jit import jit_cached, jit_inline
from tests.servers import PROJECT_ROOT

# The kernel takes too long to compile repeatedly. This has the same kinds of dependency.
PROBE_SOURCE = """
import numpy as np
from .config import NUM_CLASSES
from .engines.kernel import simd
from .runtime.jit import jit_cached

@jit_cached
def fill_array(array):
    simd.store(array, 0, simd.broadcast(NUM_CLASSES))

array = np.zeros(2 * simd.LANES, np.int16)
fill_array(array)
print(array[0], "cached" if fill_array.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package_root(tmp_path):
    """A copy of the package that includes the probe module."""
    ignore = shutil.ignore_patterns("__pycache__", "pretrained")
    shutil.copytree(PROJECT_ROOT / "model", tmp_path / "starcast/model", ignore=ignore)
    (tmp_path / "starcast/__init__.py").touch()
    (tmp_path / "starcast/model/probe.py").write_text(PROBE_SOURCE)
    return tmp_path


def run_probe(package_root):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package_root / "cache")}
    command = [sys.executable, "-B", "-c", "import starcast.model.probe"]
    process = subprocess.run(
        command, cwd=package_root, env=environment, text=True, capture_output=True, check=True
    )
    assert process.stderr.count("Compiling") == process.stdout.count("compiled")
    return process.stdout.strip()


def edit_source(package_root, name, old, new):
    path = package_root / "starcast/model" / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_cache_key_covers_only_compiled_dependencies(package_root):
    assert run_probe(package_root) == "5 compiled"

    edit_source(package_root, "config.py", "NUM_CLASSES = 5", "NUM_CLASSES = 5  # A comment.")
    assert run_probe(package_root) == "5 cached"

    edit_source(package_root, "config.py", "NUM_CLASSES = 5", "NUM_CLASSES = 7")
    assert run_probe(package_root) == "7 compiled"

    edit_source(package_root, "engines/kernel/simd.py", "1.5 * 2**23", "1.5 * 2**23 + 1")
    assert run_probe(package_root) == "8 compiled"

    # The probe depends on this file only through simd.py.
    edit_source(package_root, "engines/kernel/llvm.py", "[offset]", "[offset.type(1)]")
    assert run_probe(package_root) == "0 compiled"


def test_corrupt_cache_file_is_a_miss_and_is_replaced(package_root):
    run_probe(package_root)
    [path] = (package_root / "cache").rglob("*.nb?")
    content = path.read_bytes()
    for corrupt_content in (b"", content[:-100], content[:1000] + b"\xff" * 99 + content[1099:]):
        path.write_bytes(corrupt_content)
        assert run_probe(package_root) == "5 compiled"
    assert run_probe(package_root) == "5 cached"


def test_compilation_does_not_affect_other_numba_functions():
    def create_zeros(size):
        return np.zeros(max(size, -1), np.uint16)

    for decorator in (jit_cached, numba.njit):
        compiled_function = decorator(create_zeros)
        assert compiled_function(2).tolist() == [0, 0]
        with pytest.raises(ValueError, match="negative"):
            compiled_function(-1)


def test_inline_function_rejects_call_from_python():
    with pytest.raises(TypeError, match="only compiled code"):
        jit_inline(lambda x: x)(1)
