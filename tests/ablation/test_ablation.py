import numpy as np
import pandas as pd
import pytest

import memling
from memling.ablation.settings import AblateSettings
from memling.corpus.reading import read_corpus
from memling.corpus.stages import make_curriculum
from memling.lexicon.memories.activation import ActivationMemory
from memling.pretrain.data.stage_order import split_curriculum
from memling.pretrain.objectives import Masked
from memling.pretrain.tokenizers import training
from tests.conftest import MICRO, run_two_processes, to_cli_options

TWO = MICRO | {"conditions": ["plain", "all"], "seeds": 1}


@pytest.fixture
def tasks(write):
    return write("own/pairs.csv", "good,bad\nthe dog plays.,the dog play.\nthe cats sleep.,the cats sleeps.\n")


class MyMemory(ActivationMemory):
    pass


class MyObjective(Masked):
    pass


def test_a_users_memory_and_objective_are_among_the_inputs(corpus, tasks, tmp_path):
    run = memling.ablate(corpus, tasks, tmp_path / "run", **TWO, sample=0.01, memory=MyMemory, objective=MyObjective)
    inputs = {entry["role"]: entry["name"] for entry in run.manifest["inputs"]}
    assert (inputs["memory"], inputs["objective"]) == (f"{__name__}:MyMemory", f"{__name__}:MyObjective")


def test_all_conditions_get_the_tokens_of_cogmemlm_and_share_tokenizers(corpus, tasks, tmp_path, monkeypatch):
    learned, learn = [], training.learn_merges
    monkeypatch.setattr(training, "learn_merges", lambda texts, size: learned.append(size) or learn(texts, size))
    settings = MICRO | {"steps": None, "epochs": 0.05}
    run = memling.ablate(corpus, tasks, tmp_path / "run", **settings, seeds=1)
    # Three early ones for the curriculum and three for random stages. The last serves every condition.
    assert len(learned) == 7
    runs = run.table("runs").set_index("condition")
    assert len(runs) == 9 and len(run.table("differences").query("suite == 'own'")) == 12
    assert set(runs["steps"]) == {memling.estimate_pretraining(corpus, **settings).steps}
    assert runs["tokens_seen"].max() < 1.05 * runs["tokens_seen"].min()
    assert runs["validation_loss"].nunique() == 9


def test_equal_passes_resumed_or_shared_give_the_models_of_pretrain(corpus, tasks, tmp_path, interrupt):
    settings = {key: value for key, value in TWO.items() if key != "steps"} | {"epochs": 0.05, "budget": "passes"}
    for saves in (1, 5):
        interrupt(lambda: memling.ablate(corpus, tasks, tmp_path / "a", **settings), saves)
    run = memling.ablate(corpus, tasks, tmp_path / "a", **settings)
    plain, shaped = run.table("runs")["words_seen"]
    assert 3 < shaped / plain < 6  # The two re-spaced views have more words than the original.
    run_two_processes("ablate", corpus, "--tasks", tasks, *to_cli_options(settings), "--out", tmp_path / "b")
    pd.testing.assert_frame_equal(memling.Run.load(tmp_path / "b").table("runs"), run.table("runs"))
    alone = memling.pretrain_model(corpus, tmp_path / "c", **MICRO | {"steps": None, "epochs": 0.05})
    assert (
        len({(path / "model/model.safetensors").read_bytes() for path in (alone.path, run.path / "models/all-0")}) == 1
    )


def test_the_controls_rearrange_the_same_lines_and_hold_out_the_same(corpus):
    curriculum, settings = make_curriculum(read_corpus(corpus), 4), AblateSettings(validation=0.1)
    by_condition = {}
    for seed, condition in enumerate(("curriculum", "reversed", "random_stages")):
        texts, held_out = split_curriculum(curriculum, settings.build_pretrain_settings(condition, seed, None))
        marked = sorted(line for text in texts for line in text.lines.filter(text.held_out).to_pylist())
        by_condition[condition] = [text.lines.to_pylist() for text in texts], marked
        assert marked == sorted(held_out.lines.to_pylist()) == by_condition["curriculum"][1] != []
    rising, backwards, shuffled = (stages for stages, _ in by_condition.values())
    assert backwards == rising[::-1]
    assert sorted(line for stage_lines in shuffled for line in stage_lines) == sorted(
        line for stage_lines in rising for line in stage_lines
    )
    assert np.ptp([len(" ".join(stage)) / len(stage) for stage in shuffled]) < 3


def test_too_long_pair_is_rejected_before_writing(corpus, write, tmp_path):
    tasks = write("pairs.csv", f"good,bad\nthe dog,a dog\n{'dog ' * 30},{'dog ' * 31}\n")
    with pytest.raises(memling.InputError, match=r"pairs\.csv, line 3.*31 tokens, and the model takes 30"):
        memling.ablate(corpus, tasks, tmp_path / "run", **TWO)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("setting", ["seeds", "limit"])
def test_out_of_range_setting_is_rejected_before_writing(corpus, tasks, tmp_path, setting):
    with pytest.raises(memling.InputError, match=f"{setting}=.*less than"):
        memling.ablate(corpus, tasks, tmp_path / "run", **TWO | {setting: 10**10})
    assert not (tmp_path / "run").exists()
