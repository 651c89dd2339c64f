"""Which device and which graph are chosen. A stand-in for NVIDIA's driver gives each fault."""

import ctypes
from types import SimpleNamespace

import pytest

from signqa.backends import cuda
from signqa.bundle import Bundle, write_bundle
from signqa.cores import usable_cores
from signqa.errors import BadBundle, BadSetting, DeviceUnavailable
from signqa.runtime import Runtime
from signqa.settings import Settings


@pytest.fixture
def machine(monkeypatch):
    def set_up(missing="", status=0, version=13000, card=(8, 9)):
        def tell(answer, value):
            answer.contents.value = value

        def load(name):
            if missing and name.startswith(missing):
                raise OSError(name)
            return SimpleNamespace(
                cuInit=lambda _: status,
                cuDriverGetVersion=lambda answer: tell(answer, version),
                cuDeviceGetAttribute=lambda answer, part, _: tell(answer, card[part - 75]),
            )

        library = SimpleNamespace(
            get_available_providers=lambda: ["CUDAExecutionProvider"],
            cuda_version="13.0",
            preload_dlls=lambda: print("noise"),
        )
        monkeypatch.setattr(cuda, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": load}))
        monkeypatch.setattr(cuda, "import_onnxruntime", lambda: library)
        for name in "obstacle", "usable":
            monkeypatch.setattr(cuda, name, getattr(cuda, name).__wrapped__)

    return set_up


@pytest.mark.parametrize(
    ("fault", "cause", "warns"),
    [
        ({"missing": "libcuda.so"}, "no NVIDIA driver", False),
        ({"status": 100}, "sees no GPU", False),
        ({"status": 803}, "CUDA error 803", True),
        ({"version": 12040}, "supports CUDA 12, and ONNX Runtime needs 13", True),
        ({"card": (7, 0)}, r"capability is 7\.0", True),
        ({"missing": "libcudnn"}, r"libcudnn\.so\.9 was not found: install signqa\[gpu\]", True),
    ],
)
def test_cuda_is_refused_with_its_cause_and_auto_takes_the_cpu(
    machine, caplog, capsys, fault, cause, warns
):
    machine(**fault)
    with pytest.raises(DeviceUnavailable, match=f"^device cuda: .*{cause}"):
        _ = Runtime("cuda").on_gpu
    assert not Runtime().on_gpu
    assert bool(caplog.records) == warns
    assert not capsys.readouterr().out


def test_auto_takes_a_usable_gpu(machine):
    machine()
    assert [Runtime(device).on_gpu for device in ("auto", "cuda", "cpu")] == [True, True, False]


@pytest.mark.parametrize(("card", "precision"), [((7, 5), "fp16"), ((8, 0), "bf16")])
def test_pytorch_takes_bf16_only_on_a_card_that_has_it(machine, monkeypatch, card, precision):
    machine(card=card)
    monkeypatch.setattr(cuda, "_torch_obstacle", lambda: None)
    assert Runtime("cuda", backend="torch").chosen_precision == precision


@pytest.mark.parametrize(
    ("held", "runtime", "chosen"),
    [
        ("- int8 fp16", Runtime("cpu"), "int8"),
        ("- int8 fp16", Runtime("auto"), "fp16"),
        ("- int8", Runtime("cuda"), "-"),
        ("- fp32", Runtime("cuda"), "fp32"),
        ("- fp32 fp16", Runtime("cpu"), "-"),
        ("- int8 fp16", Runtime("cuda", "fp32"), "-"),
        ("- int8 fp16", Runtime("cpu", "auto", "torch"), "-"),
        ("- int8 fp16", Runtime("cpu", "bf16", "torch"), "fp16"),
        ("int8", Runtime("cuda"), "int8"),
        ("int8", Runtime("cpu", "fp32"), None),
    ],
)
def test_the_graph_suits_the_device(machine, tmp_path, held, runtime, chosen):
    machine()
    files = {f"model.{x}.onnx".replace(".-", ""): x.encode() for x in held.split()}
    write_bundle(tmp_path, "vision", files, {})
    if chosen:
        assert Bundle("vision", tmp_path).graph(runtime).read_text() == chosen
    else:
        with pytest.raises(BadBundle, match="no model graph for the precision fp32"):
            Bundle("vision", tmp_path).graph(runtime)


def test_the_memory_limit_is_in_gibibytes(monkeypatch):
    assert Settings.resolve().runtime.gpu_bytes is None
    monkeypatch.setenv("SIGNQA_GPU_MEMORY", "1.5GiB")
    assert Settings.resolve().runtime.gpu_bytes == 3 << 29
    assert Settings.resolve(gpu_memory=4).runtime.gpu_bytes == 4 << 30


@pytest.mark.parametrize(
    "given", [*({"gpu_memory": x} for x in (0, -1, "nan", "4096", "5MB")), {"precision": "bf16"}]
)
def test_a_bad_setting_is_refused(given):
    with pytest.raises(BadSetting, match=r"GPU memory|--backend torch"):
        Settings.resolve(**given)


@pytest.mark.parametrize(("quota", "cores"), [("250000 100000", 3), ("max 100000", 64), (None, 64)])
def test_a_container_counts_the_cores_that_it_may_use(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert usable_cores(tmp_path / "cpu.max") == cores
