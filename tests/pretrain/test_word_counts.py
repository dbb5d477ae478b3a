"""Words seen, as the BabyLM challenge counts them."""

import pyarrow as pa
import pytest

import memling
from memling.evaluate.challenge.tracks import get_track
from memling.pretrain import babylm_rules
from tests.conftest import MICRO
from tests.report_text import get_findings

ONE_EPOCH = MICRO | {"steps": None, "epochs": 1, "validation": 0, "curriculum": False, "batch_tokens": 2048}
CHINESE = ["小狗在花园里玩球。", "妈妈给孩子讲了一个故事。", "你想吃苹果吗"]


def test_views_are_counted_at_their_own_spaces(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(babylm_rules, "WORDS_PER_MARK", 1000)
    lines = (corpus / "level2.txt").read_text().splitlines()[:200]
    run = memling.pretrain_model(lines, tmp_path / "spaces", **ONE_EPOCH, sample=1.0, checkpoints=True)
    lexicon = memling.Lexicon.load(run.path / "lexicons/stage-1.json")
    views = [*lines, *(lexicon.shape(line, view) for line in lines for view in ("coarse", "fine"))]
    expected = sum(len(line.split()) for line in views)
    assert run.manifest["words_seen"] == expected > 3 * run.manifest["corpus_words"]
    assert {path.name for path in (run.path / "checkpoints").iterdir()} == set(
        babylm_rules.list_checkpoint_names(0, expected)
    )

    old = memling.pretrain_model(lines, tmp_path / "original", **ONE_EPOCH, sample=1.0, view_words="original")
    assert old.manifest["words_seen"] == 3 * old.manifest["corpus_words"]
    assert (get_track(run, None), get_track(old, None)) == ("strict-small", None)
    assert "cannot be checked" in get_findings(old)[1]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (CHINESE, True),
        (["子供が公園で遊んでいます。"], True),
        (["เด็กกำลังเล่นอยู่ในสวนสาธารณะ"], True),
        (["the dog plays with a ball"] * 6 + CHINESE, True),
        (["小狗 在 花园 里 玩 球 。"], False),
        (["the dog plays with a ball"] * 100 + ["Beijing (北京市人民政府) is a city"], False),
        (["öğretmenlerimizden biri koşuyor"], False),
    ],
)
def test_unspaced_text_is_detected(lines, expected):
    assert babylm_rules.is_unspaced(pa.array(lines, pa.large_string())) == expected


def test_unspaced_corpus_gets_no_claim_about_babylm_limits(tmp_path):
    run = memling.pretrain_model(CHINESE * 20, tmp_path, **ONE_EPOCH, shaping="off")
    findings = " ".join(get_findings(run))
    assert run.manifest["within_ten_epochs"] is None and get_track(run, None) is None
    assert "cannot be checked" in findings and "keeps" not in findings and "60 words" not in findings
