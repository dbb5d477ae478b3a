# ruff: noqa: RUF001
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memling.corpus.readers import records
from memling.corpus.readers.chat_markup import parse_line

# Each row has a line, its cleaned form, and its spoken form if that differs.
MARKS = [
    # Retracings, and what they apply to.
    *((f"<we can> [{code}] sit", "sit", "we can sit") for code in ("/", "//", "///", "/-", "/?")),
    ("we [/] we sit", "we sit", "we we sit"),
    ("oh <we <we can> [/] can> [//] sit", "oh sit", "oh we we can can sit"),
    ("we [//] [/] sit", "sit", "we sit"),
    ("I want &=laughs [/] that", "I want that", None),
    ("I want &-um [/] that", "I want that", "I want um that"),
    ("I want 0 [/] that", "I want that", None),
    ("a (.) [/] a cup", "a cup", "a a cup"),
    ("a &*MOT:yes [/] a cup", "a cup", "a a cup"),
    ("⌈ a ⌉2 [/] a cup", "a cup", "a a cup"),
    ("tup [: cup] [* p:n] [//] mug", "mug", "tup mug"),
    ("[laughs] <a big> [>] <dog is> [?] [//] dog [=to me] [* p]", "a big dog", "a big dog is dog"),
    # Replacements, exclusions and repeats.
    ("gonna [: going to] fall", "going to fall", "gonna fall"),
    ("<a tup> [: tea+cup] fell", "tea cup fell", "a tup fell"),
    ("tup [:cup]", "cup", "tup"),
    ("him [:: he] ran", "him ran", None),
    ("well [e] sit", "sit", "well sit"),
    ("no [x 3]", "no", "no no no"),
    ("<sit down> [x 2] now", "sit down now", "sit down sit down now"),
    # Codes that change no word.
    *((f"a <red cup> [{code}] fell", "a red cup fell", None) for code in ("<", ">", "<2", ">1", "!", "!!", "?", "*")),
    *((f"a cup [{code} xxx <it>] fell", "a cup fell", None) for code in ("=", "=!", "=?", "%", "*", "^", "+", "#")),
    ("[- spa] la [^c] taza", "la taza", None),
    # Linkers and terminators.
    *((f"{mark} sit [/] sit", "sit", "sit sit") for mark in ("+<", "++", "+^", '+"', "+,", "+≈", "+≋")),
    *((f"sit {mark}", "sit.", None) for mark in (".", "+...", "+/.", "+//.", '+"/.', '+".', "+.")),
    *((f"sit {mark}", "sit?", None) for mark in ("?", "+/?", "+//?", "+..?", "+!?")),
    ("sit ! [+ bch] \x1510_20\x15", "sit!", None),
    ("sit \x1510_20\x15 down.", "sit down.", None),
    ("sit &=laughs!", "sit!", None),
    # Separators, pauses and quotations.
    *((f"look {mark} a cup", "look, a cup", None) for mark in ",;„‡"),
    *((f"look{mark} a{mark}cup {mark}", "look a cup", None) for mark in "→↗↘⇗⇘↖↙←∞≡≈≋"),
    *((f"a {pause} cup", "a cup", None) for pause in ("(.)", "(..)", "(...)", "(2.)", "(1.5)", "(1:02.5)", ":")),
    ("say “a cup” ‹to me› 〔right now〕", "say a cup to me right now", None),
    ("a ((door shuts)) cup", "a cup", None),
    # Things that are not the speaker's words, or not whole words.
    *((f"a {event} cup", "a cup", None) for event in ("&=coughs", "&=points:xxx", "&*MOT:oh_yes", "&{n=BANG}", "0")),
    ("&{l=SING a cup &}l=SING &{n=TAP fell &}n=TAP", "a cup fell", None),
    *((f"a {prefix}um cup", "a cup", "a um cup") for prefix in ("&-", "&+", "&~", "&")),
    ("a um@fp cup", "a cup", "a um cup"),
    ("it 0is 0det cup", "it cup", None),
    # Marks on a word.
    ("(be)cause it's fallin(g)", "because it's falling", "cause it's fallin"),
    ("ice+cream Big_Bird see-saw don’t", "ice cream Big Bird see-saw don't", None),
    ("da~me ba^na^na no:: ye:s", "dame banana no yes", None),
    ("ˈbaby ˌunderˈstand", "baby understand", None),
    ("put ⌈the⌉ cup ⌈2 on the ⌉2 ta⌊3ble⌋3", "put the cup on the table", None),
    ("↫b-b↫boy ↫s-s↫see↫s-s↫saw", "boy seesaw", None),
    ("\x02\x01a cup\x02\x02", "a cup", None),
    *((f"{mark}a c{mark}up{mark}", "a cup", None) for mark in "⁑↑↓↻≠∙∾⤆⤇Ἡ⁇§⁎°∆∇∬∮▁▔◉☺♋Ϋ"),
    *((f"wug@{kind}", "wug", None) for kind in "b c d f g i k l ls n o p q sas si sl t u wp x z:abc".split()),
    ("taza@s gato@s:spa sol@s:spa+cat mar@s:spa&cat bar$n wug@c$adj:x", "taza gato sol mar bar wug", None),
    ("tʰiː@u ʔo@u", "tʰiː ʔo", None),
    ("你 , 哩個 旅行", "你, 哩個 旅行", None),
]


@pytest.mark.parametrize(("line", "cleaned", "spoken"), MARKS)
def test_each_mark_gives_expected_cleaned_and_spoken_text(line, cleaned, spoken):
    assert parse_line(line, "cleaned") == (cleaned, None)
    assert parse_line(line, "spoken") == (spoken or cleaned, None)


@pytest.mark.parametrize("form", ["cleaned", "spoken"])
@pytest.mark.parametrize(
    "unintelligible", ["xxx", "yyy", "www", "xx", "⌈2xxx⌉2", "Ϋxxx", "<xxx> [/]", "°xxx°", "xxx [: red]"]
)
def test_line_with_untranscribed_speech_is_skipped(unintelligible, form):
    assert parse_line(f"a {unintelligible} cup .", form) == ("", records.UNINTELLIGIBLE)


@pytest.mark.parametrize(
    ("line", "spoken"),
    [("the blɪkət@u [: x@n] [* n:uk] home .", "the blɪkət home."), ("dog [: xxx] ran .", "dog ran.")],
)
def test_word_with_unknown_target_has_no_cleaned_form(line, spoken):
    assert parse_line(line, "cleaned") == ("", records.UNINTELLIGIBLE)
    assert parse_line(line, "spoken") == (spoken, None)


WORDS = st.lists(st.sampled_from(["a", "cup", "niño", "it's"]), min_size=1, max_size=4).map(" ".join)


@given(WORDS, WORDS, WORDS, st.sampled_from(["", "[!] ", "[= a > b] "]))
def test_retracing_removes_only_its_group(before, retraced, after, comment):
    line = f"{before} <{retraced}> {comment}[//] {after}"
    assert parse_line(line, "cleaned") == (f"{before} {after}", None)
    assert parse_line(line, "spoken") == (f"{before} {retraced} {after}", None)


@given(st.lists(st.text("ab []<>/:&=+@.0x↫\x15(", max_size=15), max_size=5), st.sampled_from(["cleaned", "spoken"]))
def test_any_markup_gives_plain_words_or_skip_reason(lines, form):
    parsed = [parse_line(line, form) for line in lines]
    assert all(skip_reason or re.fullmatch(r"\w+( \w+)*\.?", text) for text, skip_reason in parsed)
