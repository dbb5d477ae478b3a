import memling
from memling.pretrain.job import PretrainingJob
from tests.conftest import MICRO


def test_curves_share_a_scale_only_for_the_same_task(corpus, tmp_path, command, monkeypatch):
    plain = MICRO | {"shaping": "off", "curriculum": False, "steps": 4}
    changes = {"a": {}, "faster": {"learning_rate": 0.01}, "harder": {"mask_rate": 0.5}}
    with monkeypatch.context() as patch:
        patch.setattr(PretrainingJob, "write_report", lambda self, run: None)
        runs = [memling.pretrain_model(corpus, tmp_path / name, **plain | change) for name, change in changes.items()]
    assert memling.compare(runs).runs["scale"].tolist() == [1, 1, 2]
    assert "measure different things" in command("compare", *(run.path for run in runs), "--out", tmp_path / "all").out

    curve = memling.Run.load(tmp_path / "all").table("curves").query("run.str.endswith('faster')")
    steps = runs[1].table("training")
    assert curve["words_seen"].tolist() == steps["words_seen"].tolist()
    assert curve["training_loss"].tolist() == steps["loss"].tolist()
    assert curve["validation_loss"].dropna().tolist() == steps["validation_loss"].dropna().tolist()
