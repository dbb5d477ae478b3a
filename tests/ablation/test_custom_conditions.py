import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import memling
from memling.ablation.settings import AblateSettings
from memling.pretrain.job import PretrainingJob, StagedCorpus
from memling.pretrain.objectives import Masked
from tests.conftest import MICRO, to_cli_options
from tests.pretrain.test_tokenizers import build_custom_tokenizer

SMALL = MICRO | {"seeds": 2, "vocabulary_size": 300, "validation": 0.05}
CONDITIONS = """
contrasts = [["wide", "fast"]]

[conditions.slow]
learning_rate = 1e-5

[conditions.fast]

[conditions.wide]
width = 48
"""


@pytest.fixture
def tasks(write):
    return write("own/pairs.csv", "good,bad\nthe dog plays.,the dog play.\nthe cats sleep.,the cats sleeps.\n")


def test_a_file_of_conditions_gives_paired_differences_between_the_models_of_pretrain(
    corpus, tasks, write, tmp_path, command, interrupt
):
    config = write("conditions.toml", CONDITIONS)
    interrupt(lambda: memling.ablate(corpus, tasks, tmp_path / "run", config=config, **SMALL), 15)
    arguments = ["--tasks", tasks, "--config", config, *to_cli_options(SMALL), "--out", tmp_path / "run"]
    assert "Better than slow: fast and wide." in command("ablate", corpus, *arguments).out
    run = memling.Run.load(tmp_path / "run")
    differences = run.table("differences").query("suite == 'validation_loss'").set_index(["condition", "reference"])
    assert differences.index.tolist() == [("fast", "slow"), ("wide", "slow"), ("wide", "fast")]
    losses = run.table("runs").pivot(index="seed", columns="condition", values="validation_loss")
    assert differences.loc[("wide", "fast"), "change"] == pytest.approx((losses["wide"] - losses["fast"]).mean())

    settings = {key: value for key, value in SMALL.items() if key != "seeds"} | {"width": 48, "seed": 1}
    alone = memling.pretrain_model(corpus, tmp_path / "alone", **settings, curriculum=False, shaping="off")
    weights = [(path / "model/model.safetensors").read_bytes() for path in (alone.path, run.path / "models/wide-1")]
    assert weights[0] == weights[1]

    with pytest.raises(memling.InputError, match="baseline was 'slow', now 'fast'"):
        memling.ablate(corpus, tasks, run, config=config, **SMALL, baseline="fast")


def test_conditions_may_read_different_lines_of_a_corpus(tasks, tmp_path):
    lines = [f"*MOT:\tthe dog plays {number} ." for number in range(50)] + ["*CHI:\tzigzag zigzag zigzag ."] * 50
    (tmp_path / "talk.txt").write_text("\n".join(lines))
    conditions = {"adults": {"speakers": "adults"}, "children": {"speakers": "children"}}
    run = memling.ablate(tmp_path / "talk.txt", tasks, tmp_path / "run", **SMALL | {"seeds": 1}, conditions=conditions)
    assert run.table("runs")["corpus_words"].is_unique
    tokenizers = [(run.path / f"models/{name}-0/model/tokenizer.json").read_text() for name in conditions]
    assert ["zigzag" in text for text in tokenizers] == [False, True]


def test_only_comparable_losses_are_compared(corpus, tasks, tmp_path):
    build_custom_tokenizer("wordpiece").save(str(tmp_path / "uncased.json"))
    conditions = {
        "bpe": {},
        "wide": {"width": 48},
        "lexicon": {"tokenizer": "lexicon"},
        "uncased": {"tokenizer": tmp_path / "uncased.json"},
        "masked": {"objective": "masked"},
        "other_lines": {"validation": 0.04},
    }
    settings = SMALL | {"seeds": 1, "steps": None, "words": 1000, "objective": "causal", "row_tokens": 256}
    run = memling.ablate(corpus, tasks, tmp_path / "run", **settings, conditions=conditions)
    assert run.table("runs")["words_seen"].between(900, 1000).all()
    assert run.table("differences").groupby("suite")["condition"].agg(list).to_dict() == {
        "own": list(conditions)[1:],
        "validation_loss": ["wide"],
        "loss_per_character": ["wide", "lexicon"],
    }
    assert "of uncased, masked and other_lines is not compared" in (run.path / "report.html").read_text()

    plain = AblateSettings.resolve("tiny", overrides={"validation": 0.05}).build_pretrain_settings("plain", 0)
    lines = (
        PretrainingJob(StagedCorpus(corpus, plain), plain, torch.device("cpu")).select_validation_lines().to_pylist()
    )
    directory = run.path / "models/lexicon-0/model"
    model, tokenizer = AutoModelForCausalLM.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)
    rows = [torch.tensor([[*ids, tokenizer.eos_token_id]]) for ids in tokenizer(lines)["input_ids"]]
    expected = sum(model(row, labels=row).loss.item() * (row.shape[1] - 1) for row in rows) / len("".join(lines))
    scores = run.table("scores").set_index(["suite", "condition"])["score"]
    assert scores["loss_per_character", "lexicon"] == pytest.approx(expected, rel=1e-5)


class MyObjective(Masked):
    pass


def test_condition_overrides_an_equivalent_shared_setting(tmp_path):
    conditions = {
        "a": {},
        "b": {"epochs": 3, "vocabulary_sizes": [400] * 4, "objective": MyObjective, "tokenizer": tmp_path},
    }
    settings = AblateSettings.resolve(overrides={"steps": 5, "vocabulary_size": 300, "conditions": conditions})
    first, second = (settings.build_pretrain_settings(name, 0, 5) for name in conditions)
    assert (first.steps, first.stage_vocabulary_sizes[-1], first.shaping) == (5, 300, "off")
    assert (second.steps, second.epochs, second.stage_vocabulary_sizes[-1]) == (None, 3, 400)
    recorded = settings.model_dump(mode="json")["conditions"]["b"]
    assert (recorded["objective"], recorded["tokenizer"]) == (f"{__name__}:MyObjective", str(tmp_path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conditions": {"a": {}}}, "from 2 to 100 conditions"),
        ({"conditions": {"a": {}, "A": {}}}, "named twice"),
        ({"conditions": {"a": {}, "../b": {}}}, "ASCII letters"),
        ({"conditions": {"a": {}, "b": 3}}, r"\[conditions\.b\]"),
        ({"conditions": {"a": {}, "b": {"widht": 8}}}, "condition b: Unknown setting 'widht'. Did you mean 'width'"),
        ({"conditions": {"a": {}, "b": {"width": 0}}}, "condition b: Setting width=0"),
        ({"conditions": {"a": {}, "b": {"seeds": 2}}}, "`seeds` is the same for all"),
        ({"conditions": {"a": {}, "b": {"tokenizer": "nowhere"}}}, "not bpe, lexicon or the path"),
        ({"conditions": {"a": {}, "b": {}}, "baseline": "c"}, "must include c"),
        ({"conditions": {"a": {}, "b": {}}, "contrasts": [["a", "c"]]}, "must name two"),
        ({"conditions": {"a": {}, "b": {}}, "budget": "tokens"}, "for the named conditions"),
        ({"conditions": ["plain", "shapng"]}, "Did you mean 'shaping'"),
        ({"conditions": ["all", "shaping"]}, "must include plain"),
    ],
)
def test_invalid_conditions_are_rejected_before_writing(corpus, tasks, tmp_path, settings, message):
    with pytest.raises(memling.InputError, match=message):
        memling.ablate(corpus, tasks, tmp_path / "run", **SMALL | settings)
    assert not (tmp_path / "run").exists()
