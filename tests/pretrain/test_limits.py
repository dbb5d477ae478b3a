import psutil
import pytest

import memling
from memling.pretrain.models import create_model
from memling.pretrain.settings import PretrainSettings
from tests.conftest import MICRO


def test_too_few_lines_are_refused_before_a_directory_is_created(write, tmp_path):
    path = write("a.txt", "one line")
    with pytest.raises(memling.InputError, match="do not fill 4 stages"):
        memling.pretrain_model(path, tmp_path / "run", **MICRO)
    assert memling.pretrain_model(path, tmp_path / "run", **MICRO, curriculum=False).finished


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 100_000}, "width=100000.* 8192"),
        ({"layers": 100_000}, "layers=100000.* 100"),
        ({"steps": 10**10}, "steps=.* 10000000"),
        ({"steps": None, "epochs": 10**9}, "epochs=.* 10000"),
        ({"vocabulary_sizes": [300, 300, 300, 10**10]}, "vocabulary_sizes=.* 500000"),
        ({"batch_tokens": 2**40}, "batch_tokens=.* 4194304"),
        ({"width": 8192, "layers": 100}, "parameters, and the limit is 2,000,000,000"),
        ({"steps": None, "epochs": 10_000, "batch_tokens": 32}, "steps, and the limit is 10,000,000"),
    ],
)
def test_size_beyond_its_limit_is_refused_before_a_directory_is_created(corpus, tmp_path, settings, message):
    with pytest.raises(memling.InputError, match=message):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO | settings)
    assert not (tmp_path / "run").exists()


def test_unknown_memory_is_refused_before_a_directory_is_created(corpus, tmp_path):
    with pytest.raises(memling.InputError, match="cannot be imported"):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO, memory="absent:Memory")
    assert not (tmp_path / "run").exists()


def test_model_that_cannot_fit_in_memory_is_refused(corpus, tmp_path, monkeypatch):
    memory = psutil.virtual_memory()._replace(total=2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(memling.InputError, match="needs over 2 GiB, and the device has 1"):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO | {"width": 1024, "layers": 16})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("architecture", ["roberta", "modernbert"])
def test_layer_parameter_estimate_is_within_one_percent(architecture):
    settings = PretrainSettings(architecture=architecture, layers=2, width=192)
    counted = sum(parameter.numel() for parameter in create_model(settings, 300).layers.parameters())
    assert settings.layer_parameters == pytest.approx(counted, rel=0.01)
