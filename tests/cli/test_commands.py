import io
import json
import shutil
import socket

import pandas as pd
import pytest

import memling
from tests.conftest import MICRO

SCRIPT_TAG = "<script>alert(1)</script>"


def test_lexicon_commands(command, corpus, tmp_path):
    path = tmp_path / "lexicon.json"
    command("lexicon", "learn", corpus, "--out", path, "--seed", 3, "--set", "order=file")
    lexicon = memling.Lexicon.load(path)
    assert lexicon.activations == memling.learn_lexicon(corpus, seed=3, order="file").activations
    shaped = command("lexicon", "shape", path, corpus / "level1.txt", "--view", "fine").out
    assert shaped == lexicon.shape((corpus / "level1.txt").read_text(), "fine")


def test_corpus_commands(command, write):
    path = write("a.cha", "@Participants:\tMOT Mother, CHI Target_Child\n*MOT:\tgonna [: going to] go .\n*CHI:\tno .\n")
    assert command("corpus", "export", path, "--speakers", "all", "--form", "spoken").out == "gonna go\nno\n"
    assert json.loads(command("corpus", "stats", path, "--json").out)["left_out"] == {"another speaker": 1}
    assert "Target_Child" in command("corpus", "stats", path).out
    counted = command("corpus", "count", path, "--phrase", "to go", "--phrases", write("p.txt", "no\n")).out
    assert pd.read_csv(io.StringIO(counted))["count"].tolist() == [1, 0]
    assert "Licence" in command("fetch").out


def test_designed_stimuli_are_accepted_by_recall(command, corpus, tmp_path):
    path = tmp_path / "pairs.csv"
    assert (
        "final_word_count"
        in command("stimuli", "design", corpus, "--pairs", 3, "--set", "whole_utterance=free", "--out", path).out
    )
    assert "0 of 3 items are flagged" in command("stimuli", "audit", path, "--corpus", corpus).err
    grid = ("--set", "hidden=[4]", "--set", "runs=1", "--set", "epochs=1", "--set", "epoch_utterances=20")
    command("recall", "run", corpus, "--stimuli", path, *grid, "--out", tmp_path / "run")
    assert pd.read_csv(tmp_path / "run" / "trials.csv")["phrase_count"].equals(pd.read_csv(path)["phrase_count"])
    assert "position 1" in command("recall", "say", tmp_path / "run", "the dog").out
    assert "perseveration" in command("recall", "errors", tmp_path / "run", "--error-rate", 0.5).out
    assert "about" in command("recall", "run", corpus, "--stimuli", path, "--dry-run", "--out", tmp_path / "no").out
    assert not (tmp_path / "no").exists()


def test_score_prints_only_exact_csv(command, trained, write):
    path = write("a.txt", '=yes, "dear"\nthe dog\n')
    printed = pd.read_csv(io.StringIO(command("score", trained.path, path).out))
    pd.testing.assert_frame_equal(printed, memling.score(trained.path, path))


def test_pretraining_and_evaluation_on_real_data(command, data, write, tmp_path):
    for file in (data / "babylm").iterdir():
        directory = write(f"babylm/{file.name}", file.read_text(encoding="utf-8")[:50_000]).parent
    pretrain = ("pretrain", directory, "--preset", "tiny", "--set", "steps=20", "--out", tmp_path / "run")
    assert "20 steps" in command(*pretrain).out
    assert memling.Run.load(tmp_path / "run").manifest["stage_method"] == "babylm"
    assert "already has results" in command(*pretrain).err
    command(
        "evaluate",
        tmp_path / "run",
        data / "eval",
        "--limit",
        8,
        "--suites",
        "blimp,supplement,glue,msgs",
        "--set",
        "epochs=1",
        "--out",
        tmp_path / "scores",
    )
    assert pd.read_csv(tmp_path / "scores" / "scores.csv")["suite"].value_counts().tolist() == [12, 11, 11, 5]
    lines = [json.loads(line) for line in (tmp_path / "scores" / "all_predictions.json").read_text().splitlines()]
    assert len(lines) == 39
    assert all(line["predictions"][0]["id"].startswith(f"{line['sub_task']}_") for line in lines)
    shutil.copytree(tmp_path / "scores", tmp_path / "again")
    compared = command("compare", tmp_path / "scores", tmp_path / "again").out
    assert "wilcoxon_p" in compared and "CogMemLM" not in compared


def test_recall_on_real_speech_with_the_papers_pairs(command, data, tmp_path):
    grid = ("--set", "hidden=[10]", "--set", "runs=1", "--set", "epochs=1", "--set", "epoch_utterances=200")
    command("recall", "run", data / "cds", *grid, "--out", tmp_path)
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 26
    assert "reconstructed and unverified" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pretrain missing.txt --out run", "missing.txt does not exist"),
        ("pretrain a.txt --out run --preset tny", "Did you mean 'tiny'"),
        ("pretrain a.txt --out run --set out=1", "Unknown setting 'out'"),
        ("pretrain a.txt --out run --set steps", "key=value"),
        ("pretrain a.txt --out run --config a.txt", "not valid TOML"),
        ("recall run a.txt --out run --device tpu", "Unknown device"),
        ("recall run a.txt --out run", "needs at least 5"),
        ("lexicon learn a.txt --out a.txt", "exists"),
        ("lexicon shape a.txt a.txt", "not valid JSON"),
        ("score . a.txt", "not a model"),
        ("evaluate . . --out run", "No tasks"),
        ("corpus count a.txt", "--phrase"),
        ("corpus stats a.txt --form loud", "'cleaned' or 'spoken'"),
        ("stimuli design a.txt --out b.csv", "No pair"),
        ("fetch childes", "login"),
        ("fetch blim", "Did you mean 'blimp'"),
        ("pretrain a.txt", "--out"),
        ("pretrain a.txt --out run --set primitives=symbols", "needs characters"),
        ("ablate a.txt --tasks . --out run --set shaping=off", "`conditions`"),
        ("ablate a.txt --tasks a.txt --out run", "sentence_good"),
        ("lexicon test a.txt --set slots=[1] --set unit_length=1", "from 2 to 120"),
        ("recall run a.txt --out run --set hearing=chunks", "--lexicon"),
        ("recall predict . --corpus a.txt", "--lexicon"),
        ("report .", "not a run directory"),
    ],
)
def test_input_error_exits_2_with_one_message(command, write, tmp_path, monkeypatch, arguments, message):
    path = write("a.txt", "the dog\n")
    monkeypatch.chdir(tmp_path)
    out, err = command(*arguments.split(), code=2)
    assert out == "" and message in err and err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "the dog\n"


def test_demo_runs_offline_and_discloses_synthetic_data(command, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the demo used the network"))
    memling.demo(tmp_path, lines_per_level=500, pairs_per_task=10, pretrain_steps=8, recall_epochs=1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in ("synthetic", "no evidence about children", "memling pretrain", "The lexicon", "Shaped text"):
        assert text in page
    assert "576 responses to 24 items from 24 participants" in page
    assert page.count('src="data:image/svg') == page.count("src=") == len(list(tmp_path.glob("figures/*.pdf"))) >= 6
    (tmp_path / "report.html").unlink()
    command("report", tmp_path)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_report_escapes_user_text(write, tmp_path):
    corpus = write("<b>.txt", f"{SCRIPT_TAG} the dog 猫\n" * 40)
    stimuli = write("s.csv", f"item,condition,text\n1,{SCRIPT_TAG}$\\x{{$猫,the dog\n")
    runs = [
        memling.pretrain_model(corpus, tmp_path / "a", **MICRO),
        memling.run_recall(corpus, tmp_path / "b", stimuli=stimuli, hidden=[4], epochs=1, epoch_utterances=10),
    ]
    for run in runs:
        page = (run.path / "report.html").read_text(encoding="utf-8")
        assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
