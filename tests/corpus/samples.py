"""Small synthetic corpora, and helpers that archive and read them."""

import io
import zipfile

import memling

HEADERS = """@UTF8
@Begin
@Languages:\teng, spa
@Participants:\tNIC Nic Target_Child, MOT Mother,
\tCHI Chiara Aunt, TOY Toy
@ID:\teng|x|NIC|2;03.00|male|||Target_Child|||
@ID:\teng|x|CHI|31;|female|||Aunt|||
"""
TRANSCRIPT = (
    HEADERS
    + """*MOT:\tsit in
\tyour chair .
%mor:\tv|sit
*NIC:\tno !
*CHI:\t[- spa] ¿qué pasó ? \x1510_20\x15
*TOY:\tbeep .
@End
"""
)
ADULT_LINES = ["sit in your chair", "qué pasó"]
CHILDES_DB_CSV = (
    "id,gloss,speaker_code,speaker_role,target_child_age,type,language\n"
    "1,see Big_Bird,MOT,Mother,{0},question,eng\n2,a xxx dog,MOT,Mother,{0},declarative,eng\n"
    "3,,MOT,Mother,NA,declarative,eng\n4,no,CHI,Target_Child,{0},declarative,eng\n"
)


def export_lines(path, **settings):
    return list(memling.export_corpus(path, **settings))


def build_zip(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()
