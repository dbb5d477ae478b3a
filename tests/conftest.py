import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
lazy from transformers import BertConfig, BertForMaskedLM, GPT2Config, GPT2LMHeadModel

import memling
from memling.cli import main
from memling.compute import checkpoints
from memling.corpus import synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

MICRO = {"preset": "tiny", "device": "cpu", "width": 32, "row_tokens": 32, "batch_tokens": 256, "steps": 12}
# Tests compare these models closely, and need texts that are too long for them.
MICRO |= {"precision": "fp32", "max_tokens": 32}
STRONG = MICRO | {"preset": "strong", "layers": 2, "heads": 2}
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
if not torch.cuda.is_available():
    # Triton reads this variable when it is imported.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    os.environ["MEMLING_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def get_directory_from_environment(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data():
    return get_directory_from_environment("MEMLING_DATA")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    for level in range(1, 5):
        (directory / f"level{level}.txt").write_text("\n".join(synthetic.generate_level(level, 600, 0)) + "\n")
    return directory


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """A small model that has learned enough for its outputs to depend on its inputs."""
    return memling.pretrain_model(corpus, tmp_path_factory.mktemp("trained"), **MICRO | {"steps": 200})


@pytest.fixture(scope="session")
def strong(corpus, tmp_path_factory):
    """A small model with the preset `strong`, trained in bf16, which is the default on recent processors."""
    settings = STRONG | {"steps": 100, "precision": "bf16"}
    run = memling.pretrain_model(corpus, tmp_path_factory.mktemp("strong"), **settings)
    assert run.manifest["precision"] == "bf16"
    return run


@pytest.fixture(scope="session")
def transformers_models(trained, tmp_path_factory):
    """Directories of a random BERT and a random GPT-2, with the trained model's vocabulary."""
    torch.manual_seed(0)
    sizes = {"vocab_size": trained.manifest["vocabulary"], "hidden_size": 16, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 2, "max_position_embeddings": 40, "initializer_range": 0.3}
    models = {
        "masked": BertForMaskedLM(BertConfig(**sizes, intermediate_size=32, pad_token_id=1)),
        "causal": GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=2)),
    }
    directories = {kind: tmp_path_factory.mktemp(kind) for kind in models}
    for kind, model in models.items():
        model.save_pretrained(directories[kind])
        tokenizer, config = (
            json.loads((trained.path / f"model/{n}.json").read_text()) for n in ("tokenizer", "tokenizer_config")
        )
        if kind == "causal":
            tokenizer["post_processor"] = None
            tokenizer["pre_tokenizer"]["add_prefix_space"] = config["add_prefix_space"] = False
        for name, content in (("tokenizer", tokenizer), ("tokenizer_config", config)):
            (directories[kind] / f"{name}.json").write_text(json.dumps(content))
    return directories


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


def disable_save_interval(monkeypatch):
    """Make every `SaveTimer` due at all times."""
    monkeypatch.setattr(checkpoints, "MIN_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "MIN_WORK_TO_SAVE_RATIO", 0)


@pytest.fixture
def interrupt(monkeypatch):
    """Run `job` with a checkpoint at every step, and raise KeyboardInterrupt after `after_saves` checkpoints."""

    def interrupt_job(job, after_saves):
        original_save, saves = checkpoints.Checkpoint.save, []

        def save_and_count(self, tensors):
            original_save(self, tensors)
            saves.append(1)
            if len(saves) == after_saves:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            disable_save_interval(patch)
            patch.setattr(checkpoints.Checkpoint, "save", save_and_count)
            job()

    return interrupt_job


@pytest.fixture
def command(capsys):
    def run_command(*arguments, code=0):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert exit_info.value.code == code, output.err
        return output

    return run_command


def run_python(*arguments, path=None):
    environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_two_processes(*command):
    """Run a memling command under torchrun, on loopback."""
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    return run_python(*launch.split(), "--local-addr", "127.0.0.1", "-m", "memling", *command, "--device", "cpu")


def to_cli_options(settings):
    """Convert the keyword arguments of a public function to command-line options."""
    assignments = [
        f"--set={key}={json.dumps(value)}" for key, value in settings.items() if key not in ("preset", "device")
    ]
    return [*assignments, *(["--preset", settings["preset"]] if "preset" in settings else [])]
