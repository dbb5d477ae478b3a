import json

from memling.corpus.settings import CorpusSettings
from memling.runs.job import resolve_settings
from tests.corpus.samples import ADULT_LINES, TRANSCRIPT, export_lines


def test_format_1_run_resumes_with_its_reader_settings(write):
    manifest = {"format_version": 1, "kind": "lexicon", "settings": {"speakers": "adults"}, "inputs": []}
    run = write("run/manifest.json", json.dumps(manifest)).parent
    write("corpus/a.cha", TRANSCRIPT)
    write("corpus/b.cha", TRANSCRIPT)
    corpus = write("corpus/c.txt", "*MOT:\tlook .\n[points]\n*MOT:\tyes .\n").parent
    settings = resolve_settings(CorpusSettings, None, None, {"speakers": "adults"}, run)
    assert export_lines(corpus, **settings.model_dump()) == [*ADULT_LINES, *ADULT_LINES, "look", "yes"]
    assert export_lines(corpus) == [*ADULT_LINES, "look", "[points]", "yes"]
