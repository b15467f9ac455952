import os
import subprocess
import sys

import jax
import naive
import numpy as np
import pytest
from conftest import EMULATED

import gpubn
from gpubn.backends import choice
from gpubn.backends.check import check

pytestmark = pytest.mark.usefixtures("no_shortcut")

FRAME = naive.table(0, 300, [2, 3, 2])


def python(program, **environment):
    return subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)


def test_every_backend_passes_its_check(backend):
    check(choice.get(backend))
    assert choice.get(backend).describe()


def test_import_starts_no_device_library():
    program = "import sys, gpubn; gpubn.backend; print({'cupy', 'jax', 'numba'} & set(sys.modules))"
    assert python(program).stdout == "set()\n"


@pytest.mark.parametrize(
    ("installed", "gpu", "expected"),
    [
        ({"cupy", "jax", "jax_plugins"}, True, ["cupy", "jax", "cpu"]),
        ({"cupy", "jax"}, True, ["cupy", "cpu"]),
        ({"cupy", "jax"}, False, ["cpu"]),
        ({"jax", "libtpu"}, False, ["jax", "cpu"]),
        (set(), True, ["cpu"]),
    ],
)
def test_the_best_present_comes_first(monkeypatch, installed, gpu, expected):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(choice, "_installed", installed.__contains__)
    monkeypatch.setattr(choice, "_has_nvidia_gpu", lambda: gpu)
    assert choice.present() == expected


def test_a_request_that_cannot_be_met_is_an_error():
    program = "import gpubn, numpy; print(gpubn.backend); gpubn.learn(numpy.eye(2))"
    outcome = python(program, GPUBN_BACKEND="cupy", CUDA_VISIBLE_DEVICES="")
    assert outcome.stdout == "cupy\n"
    assert "InputError: the cupy backend cannot run" in outcome.stderr


@pytest.mark.parametrize(
    "fault", [lambda *a: 1 / 0, lambda self, sets, *a: np.zeros(len(sets))], ids=["crash", "wrong"]
)
def test_a_broken_automatic_choice_falls_back(monkeypatch, fault):
    monkeypatch.setattr("gpubn.backends.jax.JaxRows.sum_rows", fault)
    monkeypatch.setattr(choice, "_candidates", ["jax", "cpu"])
    monkeypatch.setattr(choice, "_requested", None)
    choice._verified.cache_clear()
    assert gpubn.backend == "jax"
    with pytest.warns(UserWarning, match="the jax backend failed .* using cpu"):
        assert gpubn.learn(naive.table(0, 50, [2] * 17), max_parents=1).backend == gpubn.backend == "cpu"


def test_jax_does_not_compile_for_each_batch_shape():
    compiled = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *a, **k: compiled.append(event))

    def work(rows, families):
        frame = naive.table(rows, rows, [2, 3, 4, 2, 3, 2, 2, 3, 2, 2, 2])
        gpubn.local_scores(frame, [("a", list("bcde"[: i % 5])) for i in range(families)], backend="jax")
        gpubn.parent_sets(frame, max_parents=2, backend="jax")

    jax.clear_caches()
    work(1500, 10)
    assert any("compile" in event for event in compiled)
    compiled.clear()
    for rows, families in ((1400, 1), (1555, 3), (1600, 77), (1701, 1000)):
        work(rows, families)
    assert not any("compile" in event for event in compiled)


def test_jax_precision_is_left_alone():
    gpubn.learn(FRAME, backend="jax")
    assert jax.numpy.zeros(1).dtype == np.float32


def test_the_cpu_works_after_a_fork():
    program = """if True:
        import gpubn, multiprocessing
        def job(_):
            return gpubn.learn(gpubn.load("child").sample(20_000, seed=0), max_parents=2, backend="cpu").score
        here = job(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map_async(job, [0]).get(120) == [here])
    """
    assert python(program).stdout == "True\n"


@pytest.mark.skipif(not EMULATED, reason="changes the emulated GPU")
class TestEmulatedDevice:
    @pytest.mark.parametrize(
        ("capability", "tensor_cores"), [("75", False), ("80", True), ("90", True), ("120", False)]
    )
    def test_tensor_cores_are_used_only_where_native(self, monkeypatch, capability, tensor_cores):
        monkeypatch.setattr("cupy.gpu.compute_capability", capability)
        assert type(choice.get("cupy"))().tensor_cores == tensor_cores

    @pytest.mark.parametrize("backend", ["cupy"], indirect=True)
    def test_a_full_device_is_a_limit_error(self, monkeypatch, backend):
        monkeypatch.setattr("cupy.gpu.free_bytes", 1)
        monkeypatch.setattr("cupy.zeros", sys.modules["cupy"].empty)
        with pytest.raises(gpubn.LimitError, match="GPU's memory"):
            gpubn.learn(FRAME, backend=backend)

    @pytest.mark.parametrize("backend", ["cupy"], indirect=True)
    def test_a_device_with_less_room_than_it_says_gets_smaller_slabs(self, monkeypatch, backend):
        import cupy

        frame, refused = naive.table(0, 2000, [50] * 5), []
        families = [(child, [name for name in frame if name != child]) for child in frame] * 20
        monkeypatch.setattr(cupy.gpu, "free_bytes", 20_000_000)

        def zeros(shape, dtype, allocate=cupy.zeros):
            if np.prod(shape) > 40_000:
                refused.append(shape)
                raise cupy.cuda.memory.OutOfMemoryError
            return allocate(shape, dtype)

        monkeypatch.setattr(cupy, "zeros", zeros)
        found = gpubn.local_scores(iter([frame]), iter(families), backend=backend)
        assert refused and found.tolist() == pytest.approx(gpubn.local_scores(frame, families, backend="cpu").tolist())

    @pytest.mark.parametrize("backend", ["cupy"], indirect=True)
    def test_left_to_choose_it_keeps_small_tables_on_the_cpu(self, monkeypatch, backend):
        monkeypatch.setattr(choice, "_candidates", ["cupy", "cpu"])
        frames = naive.table(0, 50, [2] * 16), naive.table(0, 50, [2] * 17)
        assert [gpubn.learn(frame, max_parents=1).backend for frame in frames] == ["cpu", "cupy"]
