"""GPUs that cannot be used get a message or the slower path. The GPU is simulated, so these run anywhere."""

import pytest
import torch

from memling import InputError
from memling.compute import devices
from memling.compute.distributed import init_distributed

GPU = torch.device("cuda")


@pytest.fixture(autouse=True)
def _simulate_one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla V100")


def test_missing_kernel_error_names_the_gpu(monkeypatch):
    def fail_kernel_launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", fail_kernel_launch)
    with pytest.raises(InputError, match=r"no kernels for the Tesla V100.*--device cpu"):
        devices.choose_device("auto")


@pytest.mark.parametrize("compiler", ["/usr/bin/gcc", None])
def test_triton_is_used_only_with_a_c_compiler(monkeypatch, compiler):
    monkeypatch.setattr(devices, "has_bf16", lambda device: True)
    monkeypatch.setattr(devices, "find_spec", lambda name: object())
    monkeypatch.setattr(devices.shutil, "which", lambda name: compiler)
    assert devices.has_triton.__wrapped__(GPU) == (compiler is not None)


def test_more_processes_than_gpus_are_rejected(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(InputError, match="--nproc-per-node 1"):
        init_distributed(GPU)
