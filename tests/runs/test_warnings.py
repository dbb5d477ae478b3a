"""Public functions log the same warnings about their input as the commands."""

import logging

import memling


def test_python_prints_the_warnings_of_the_command_line(trained, command, write, capsys, monkeypatch):
    corpus = write("speech/a.txt", "the dog\n").parent
    write("speech/notes.docx", "")
    table = write("words.csv", "word\nthe\ndog\n")
    # pytest's handlers on the root logger stand in for the one that Python uses when logging is not configured.
    monkeypatch.setattr(logging.getLogger("memling"), "propagate", False)
    for arguments, call, expected in (
        (("corpus", "stats", corpus), lambda: memling.corpus_stats(corpus), "notes.docx"),
        (("surprisal", trained.path, table), lambda: memling.word_surprisals(trained.path, table), "one text"),
    ):
        printed = command(*arguments).err
        call()
        shown = capsys.readouterr().err
        assert expected in shown and shown in printed
