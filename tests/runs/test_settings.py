import json

import pytest

from memling import InputError
from memling.lexicon.settings import LexiconSettings
from memling.pretrain.settings import PretrainSettings
from memling.recall.settings import RecallSettings
from memling.runs.job import resolve_settings
from memling.runs.migration import FORMAT_VERSION
from memling.runs.settings import ReadingSettings, parse_assignments


def test_precedence_is_overrides_then_config_then_preset(write):
    settings = RecallSettings.resolve("quick", write("c.toml", "runs = 7\nepochs = 3"), {"epochs": 4})
    assert (settings.hidden, settings.runs, settings.epochs) == ([40, 60], 7, 4)


def test_assignments_are_toml_or_bare_words():
    parsed = parse_assignments(["hidden=[30, 40]", "shaping=off", 'order="file"', "curriculum = false"])
    assert parsed == {"hidden": [30, 40], "shaping": "off", "order": "file", "curriculum": False}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": -1}, "epochs=-1"),
        ({"epochs": float("inf")}, "finite"),
        ({"layers": True}, "layers=True"),
        ({"curriculum": "False"}, "boolean"),
        ({"heads": 5}, "multiple of `heads`"),
        ({"steps": 3}, "at least 4"),
        ({"stages": {"a": [1, 5]}}, "stages 1 to 4"),
    ],
)
def test_invalid_setting_error_names_the_key(overrides, message):
    with pytest.raises(InputError, match=message):
        PretrainSettings.resolve(overrides=overrides)


def test_unknown_key_error_lists_near_keys_or_all_of_few():
    with pytest.raises(InputError, match="Did you mean 'epochs'") as error:
        PretrainSettings.check_keys(["epoch"])
    assert "vowel_cost" not in str(error.value) and len(str(error.value)) < 160
    with pytest.raises(InputError, match="Choose from: encoding"):
        ReadingSettings.check_keys(["epoch"])


@pytest.fixture
def write_manifest(write):
    def write_run_directory(kind, format_version, settings):
        manifest = {"format_version": format_version, "kind": kind, "settings": settings, "finished": None}
        return write(f"{kind}-{format_version}/manifest.json", json.dumps(manifest)).parent

    return write_run_directory


@pytest.mark.parametrize(("stored", "expected"), [("causal", "causal"), ("package.module:Class", "masked")])
def test_stored_objective_is_preserved_only_if_built_in(write_manifest, stored, expected):
    settings = PretrainSettings().model_dump(mode="json") | {"objective": stored}
    run_directory = write_manifest("pretrain", 2, settings)
    assert resolve_settings(PretrainSettings, None, None, {}, run_directory).objective == expected


def test_old_pretraining_run_overrides_its_preset_but_not_the_user(write_manifest):
    run_directory = write_manifest("pretrain", 2, PretrainSettings(learning_rate=0.123).model_dump(mode="json"))
    assert resolve_settings(PretrainSettings, "strong", None, {}, run_directory).learning_rate == 0.123
    overrides = {"learning_rate": PretrainSettings.resolve("strong").learning_rate}
    settings = resolve_settings(PretrainSettings, "strong", None, overrides, run_directory)
    assert settings.learning_rate == overrides["learning_rate"]


def test_old_lexicon_run_does_not_override_another_preset(write_manifest):
    settings = resolve_settings(LexiconSettings, "puddle", None, {}, write_manifest("lexicon", 1, {}))
    assert settings.memory == LexiconSettings.resolve("puddle").memory != "activation"


@pytest.mark.parametrize(("format_version", "preset"), [(2, "unigram"), (3, "best")])
def test_preset_best_keeps_its_meaning_in_old_runs(write_manifest, format_version, preset):
    settings = resolve_settings(LexiconSettings, "best", None, {}, write_manifest("lexicon", format_version, {}))
    assert settings.memory == LexiconSettings.resolve(preset).memory


def test_inherited_key_defaults_to_stored_value(write_manifest):
    class InheritingSettings(ReadingSettings):
        inherited_keys = ("encoding",)

    run_directory = write_manifest("example", FORMAT_VERSION, {"encoding": "cp1252"})
    assert resolve_settings(InheritingSettings, None, None, {}, run_directory).encoding == "cp1252"
    assert resolve_settings(InheritingSettings, None, None, {"encoding": "utf-8"}, run_directory).encoding == "utf-8"
    assert resolve_settings(ReadingSettings, None, None, {}, run_directory).encoding == "utf-8"
