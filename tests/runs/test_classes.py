import sys

import pytest

from memling import InputError
from memling.runs.classes import compute_class_fingerprints, load_class


def test_class_is_imported_from_current_directory(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write("my_theory.py", "class Theory:\n    rate = 1\n")
    theory = load_class("memory", "my_theory:Theory", {})
    assert theory.rate == 1
    assert compute_class_fingerprints("memory", theory)[0]["name"] == "my_theory:Theory"


@pytest.mark.parametrize(
    ("class_name", "message"),
    [("papr", "Did you mean 'paper'"), ("nowhere:Theory", "cannot be imported"), ("math:pi", "not a class")],
)
def test_invalid_class_name_is_rejected(class_name, message):
    with pytest.raises(InputError, match=message):
        load_class("memory", class_name, {"paper": dict})


def test_class_without_source_is_fingerprinted_by_bytecode():
    def compute_fingerprint(rate):
        exec(f"class Theory:\n    def fade(self): return {rate}", names := {"__name__": "__main__"})
        return compute_class_fingerprints("memory", names["Theory"])

    assert compute_fingerprint(0.5) == compute_fingerprint(0.5) != compute_fingerprint(0.6)
    assert compute_class_fingerprints("memory", InputError) == []


def test_fingerprint_depends_only_on_code_that_the_class_uses(write, tmp_path, monkeypatch):
    def compute_fingerprint(layers=2, step=1, epochs=5):
        script = f"LAYERS = {layers}\nEPOCHS = {epochs}\ndef depth():\n    return LAYERS + {step}\n"
        directory = write(f"{layers}{step}{epochs}/mine.py", f"{script}class Model:\n    size = depth()\n").parent
        monkeypatch.syspath_prepend(directory)
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        return compute_class_fingerprints("architecture", load_class("architecture", "mine:Model", {}))[0]["sha256"]

    assert compute_fingerprint() == compute_fingerprint(epochs=9)
    assert len({compute_fingerprint(), compute_fingerprint(layers=3), compute_fingerprint(step=2)}) == 3
