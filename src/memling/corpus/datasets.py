"""The public data sets that `memling fetch` lists, with their licences and citations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dataset:
    """A zip at `url`, or a `hub_repository`. A data set with neither has manual download instructions in `how`."""

    content: str
    licence: str
    citation: str
    url: str | None = None
    sha256: str | None = None
    how: str = ""
    hub_repository: str | None = None


_MIXED_LICENCE = "each source keeps its own terms; CHILDES is CC BY-NC-SA 3.0"
_BABYLM_2023 = "Warstadt et al. (2023), Findings of the BabyLM Challenge"
_BABYLM_2024 = "Hu et al. (2024), Findings of the Second BabyLM Challenge"
_BABYLM_2025 = "Charpentier et al. (2025), Findings of the Third BabyLM Challenge"
_BABYLM_2026 = "Choshen et al. (2026), BabyLM Turns 4 and Goes Multilingual"
_PER_TASK_LICENCE = "each task keeps its creators' terms"
_PIPELINE = "the directory strict/ of https://github.com/babylm-org/babylm-eval"
_GITHUB = "https://github.com"
_OSF = "https://osf.io/download"

DATASETS = {
    "babylm-2026": Dataset(
        "BabyLM 2026 corpus for Strict-Small, 10M words",
        _MIXED_LICENCE,
        _BABYLM_2026,
        hub_repository="BabyLM-community/BabyLM-2026-Strict-Small",
    ),
    "babylm-2026-100m": Dataset(
        "BabyLM 2026 corpus for Strict, 100M words",
        _MIXED_LICENCE,
        _BABYLM_2026,
        hub_repository="BabyLM-community/BabyLM-2026-Strict",
    ),
    "eval-2026": Dataset(
        "BabyLM 2026 evaluation data, full and fast, without full EWoK and GlobalPIQA (needs a Hub login)",
        _PER_TASK_LICENCE,
        f"{_BABYLM_2026}; and for the tasks Warstadt et al. (2020), Kim & Schuster (2023), Misra et al. (2023), "
        "de Varda et al. (2023), Chang & Bergen (2022) and Wang et al. (2018, 2019)",
        hub_repository="BabyLM-community/BabyLM-2026-Strict-Evals",
    ),
    "ewok": Dataset(
        "EWoK: pairs of contexts that test knowledge of the world (instructions only)",
        "its authors' terms, to which you must agree",
        "Ivanova et al. (2024), Elements of World Knowledge",
        how="Agree to its terms at https://huggingface.co/datasets/ewok-core/ewok-core-1.0, and then run "
        f"`python -m evaluation_pipeline.ewok.dl_and_filter` in {_PIPELINE}. The fast set comes with eval-2026 as "
        "fast_eval/ewok_fast.zip. Unpack it with the password that is in the pipeline's README.",
    ),
    "global-piqa": Dataset(
        "GlobalPIQA in English: everyday problems, each with two or four solutions (instructions only)",
        "its authors' terms, which are on its page on the Hugging Face Hub",
        "Chang et al. (2025), Global PIQA",
        how=f"Run `python evaluation_pipeline/global_piqa/dl.py` in {_PIPELINE}.",
    ),
    "babylm-2023": Dataset(
        "BabyLM 2023 corpora: 10M and 100M words, with development and test sets",
        _MIXED_LICENCE,
        _BABYLM_2023,
        f"{_GITHUB}/babylm/babylm.github.io/raw/main/babylm_data.zip",
        "1337771192c61fa38c7eca2ef535f568c19270789b114fe7c60fe23e4314ab57",
    ),
    "babylm-2024-10m": Dataset("BabyLM 2024 corpus, 10M words", _MIXED_LICENCE, _BABYLM_2024, f"{_OSF}/5mk3x/"),
    "babylm-2025-10m": Dataset("BabyLM 2025 corpus, 10M words", _MIXED_LICENCE, _BABYLM_2025, f"{_OSF}/y7djq/"),
    "babylm-2025-100m": Dataset("BabyLM 2025 corpus, 100M words", _MIXED_LICENCE, _BABYLM_2025, f"{_OSF}/ywea7/"),
    "eval-2023": Dataset(
        "BabyLM 2023 evaluation data: BLiMP, its supplement, (Super)GLUE and MSGS, filtered",
        f"the pipeline is MIT; {_PER_TASK_LICENCE}",
        _BABYLM_2023,
        f"{_GITHUB}/babylm/evaluation-pipeline-2023/raw/17b3806376fa90c24653efe0c6c571adfb6a72c7/filter_data.zip",
    ),
    "eval-2024": Dataset(
        "BabyLM 2024 evaluation data",
        _PER_TASK_LICENCE,
        _BABYLM_2024,
        "https://files.osf.io/v1/resources/ad7qg/providers/osfstorage/66358ec34664da20a0ed6acc/?zip=",
    ),
    "blimp": Dataset(
        "BLiMP in full: 67 paradigms of 1,000 minimal pairs",
        "CC BY 4.0",
        "Warstadt, Parrish, Liu, Mohananey, Peng, Wang & Bowman (2020), BLiMP",
        f"{_GITHUB}/alexwarstadt/blimp/archive/3e56b06fcabca9b30822fc66435fca6b1aa40bb1.zip",
    ),
    "zorro": Dataset(
        "Zorro: 23 paradigms of minimal pairs in a child's vocabulary",
        "MIT",
        "Huebner, Sulem, Fisher & Roth (2021), BabyBERTa",
        f"{_GITHUB}/phueb/Zorro/archive/687ba433e91a3815e8204a8fc0cf0577303b1660.zip",
    ),
    "childes": Dataset(
        "CHILDES transcripts from TalkBank (instructions only)",
        "CC BY-NC-SA 3.0, under TalkBank's rules",
        "MacWhinney (2000), The CHILDES Project, and each corpus's creators",
        how="TalkBank needs a free login. Sign in at talkbank.org, open a corpus's page, such as "
        "https://talkbank.org/childes/access/Eng-NA/Brown.html, and download its transcripts. "
        "Give memling the zip as it is: memling corpus stats Brown.zip",
    ),
}
