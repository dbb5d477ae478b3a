"""The invariants `round trip` and `order`, for corpora, stimuli, lexicons and generated languages."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import memling
from memling.stimuli.items import read_stimuli
from tests.corpus.samples import build_zip, export_lines
from tests.corpus.test_children import format_transcript
from tests.corpus.test_structured import encode_rows
from tests.stimuli.test_pairs import THINGS, build_corpus

QUICK = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
WORDS = st.sampled_from(["the", "dog", "NA", "null", "=1", "-a", "'=b", '"so"', "a,b", "x;y", "1e5", "007", "é", "狗"])
LINES = st.lists(st.lists(WORDS, min_size=1, max_size=5).map(" ".join), min_size=1, max_size=12)


@pytest.fixture
def make_directory(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("example")


def save_output(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@settings(QUICK, max_examples=30)
@given(lines=LINES)
def test_exported_corpus_round_trips(lines, command, make_directory):
    directory = make_directory()
    source = save_output(directory / "source.txt", "\n".join(lines))
    for name, options in (("text.txt", ()), ("table.csv", ("--table",))):
        assert export_lines(save_output(directory / name, command("corpus", "export", source, *options).out)) == lines
    table = memling.corpus_table(source)
    table.to_parquet(directory / "table.parquet")
    table.to_json(directory / "table.jsonl", orient="records", lines=True)
    assert export_lines(directory / "table.parquet") == export_lines(directory / "table.jsonl") == lines


@QUICK
@given(lines=LINES, preset=st.sampled_from(["paper", "words"]), view=st.sampled_from(["coarse", "fine"]))
def test_lexicon_and_shaped_text_round_trip(lines, preset, view, command, make_directory):
    directory = make_directory()
    source = save_output(directory / "source.txt", "\n".join(lines * 4))
    for _ in range(2):
        lexicon = memling.learn_lexicon(source, directory / "a.json", preset=preset, slots=[3], sample=1.0)
    assert memling.Lexicon.load(directory / "a.json").fingerprint("lexicon") == lexicon.fingerprint("lexicon")
    shaped = command("lexicon", "shape", directory / "a.json", source, "--view", view).out
    assert export_lines(save_output(directory / "shaped.txt", shaped)) == [
        lexicon.shape(line, view) for line in lines * 4
    ]


@QUICK
@given(
    syllables=st.permutations(["pa", "NA", "=ku", "-ti", "b,u", "007", "null", "ʃé"]),
    utterance_lengths=st.sampled_from([[], [1, 2], [3]]),
)
def test_generated_language_round_trips(syllables, utterance_lengths, make_directory):
    directory = make_directory()
    words = [" ".join(syllables[start : start + 2]) for start in range(0, 8, 2)]
    for _ in range(2):
        language = memling.generate_language(words, directory, streams=2, utterance_lengths=utterance_lengths)
    from_files = memling.choose_words(directory / "streams", directory / "choices.csv", preset="forward_tp")
    pd.testing.assert_frame_equal(
        from_files, memling.choose_words(language.streams, language.choices, preset="forward_tp")
    )


@QUICK
@given(
    things=st.permutations(["nan", "null", "true", "007", "été", "o'k"]),
    design=st.sampled_from([{"pairs": 6}, {"kind": "scrambled", "length": 4}, {"kind": "lengths", "lengths": [4, 5]}]),
)
def test_designed_stimuli_and_lists_round_trip(things, design, make_directory):
    directory = make_directory()
    corpus = build_corpus().replace(dict(zip(THINGS, things, strict=True)), regex=True)
    designed = memling.design_stimuli(corpus, directory / "a.csv", lists=directory / "lists", **design)
    tables = {"a.csv": designed.stimuli} | {f"lists/list_{name}.csv": rows for name, rows in designed.lists.items()}
    for name, expected in tables.items():
        columns = ["item", "condition", "text"]
        stimuli = read_stimuli(directory / name)
        assert stimuli.table[columns].to_numpy().tolist() == expected[columns].astype(str).to_numpy().tolist()
    audited = memling.audit_stimuli(directory / "a.csv", corpus)
    assert audited["phrase_count"].tolist() == designed.stimuli["phrase_count"].tolist()
    responses = designed.stimuli[["item", "condition"]].assign(response=designed.stimuli["text"])
    assert memling.code_responses(responses, stimuli=directory / "a.csv").trials["verbatim"].all()


@QUICK
@given(texts=st.lists(LINES, min_size=2, max_size=2), data=st.data())
def test_order_of_corpus_files_changes_no_count(texts, data, make_directory):
    files = {
        "a.txt": "\n".join(texts[0]).encode(),
        "b.jsonl": encode_rows("jsonl", [{"text": line} for line in texts[1]]),
        "x/c.cha": format_transcript("Sam", "North", "2;00.00", "the dog").encode(),
        "y/d.cha": format_transcript("Sam", "North", "3;00.00", "a dog", "no").encode(),
    }
    directory, order = make_directory(), data.draw(st.permutations(list(files)))
    for name in order:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(files[name])
    archive = make_directory() / "corpus.zip"
    archive.write_bytes(build_zip({name: files[name] for name in order}))
    assert export_lines(archive) == export_lines(directory)
    permuted = [directory / name for name in order]
    assert replace(memling.corpus_stats(permuted), speakers=[]) == replace(memling.corpus_stats(directory), speakers=[])
    pd.testing.assert_frame_equal(memling.count_phrases(permuted, length=2), memling.count_phrases(directory, length=2))
