"""The works that a methods paragraph may cite."""

REFERENCES = {
    "Bannard and Matthews (2008)": "Stored word sequences in language learning. Psychological Science, 19, 241-248.",
    "Cameron, Gelbach and Miller (2011)": "Robust inference with multiway clustering. "
    "Journal of Business and Economic Statistics, 29, 238-249.",
    "Chang and Bergen (2022)": "Word acquisition in neural language models. Transactions of the ACL, 10, 1-16.",
    "Choshen et al. (2026)": "BabyLM turns 4 and goes multilingual: Call for papers for the 2026 BabyLM workshop. "
    "arXiv:2602.20092.",
    "Clark (1973)": "The language-as-fixed-effect fallacy. "
    "Journal of Verbal Learning and Verbal Behavior, 12, 335-359.",
    "Freudenthal, Pine and Bannard (2022)": "Modelling children's sentence recall using an encoder-decoder network. "
    "Proceedings of the Annual Meeting of the Cognitive Science Society, 44.",
    "Jordan et al. (2024)": "Muon: An optimizer for hidden layers in neural networks.",
    "Kauf and Ivanova (2023)": "A better way to do masked language model scoring. Proceedings of ACL.",
    "Liu et al. (2019)": "RoBERTa: A robustly optimized BERT pretraining approach. arXiv:1907.11692.",
    "McCauley and Christiansen (2019)": "Language learning as language use: A cross-linguistic model of child language "
    "development. Psychological Review, 126, 1-51.",
    "Monaghan and Christiansen (2010)": "Words in puddles of sound: Modelling psycholinguistic effects in speech "
    "segmentation. Journal of Child Language, 37, 545-564.",
    "Newcombe (2006)": "Confidence intervals for an effect size measure based on the Mann-Whitney statistic. Part 2. "
    "Statistics in Medicine, 25, 559-573.",
    "Perruchet and Vinter (1998)": "PARSER: A model for word segmentation. "
    "Journal of Memory and Language, 39, 246-263.",
    "Saffran, Aslin and Newport (1996)": "Statistical learning by 8-month-old infants. Science, 274, 1926-1928.",
    "Salazar et al. (2020)": "Masked language model scoring. Proceedings of ACL.",
    "Thoma et al. (2023)": "CogMemLM: Human-like memory mechanisms improve performance and cognitive plausibility of "
    "LLMs. Proceedings of the 2023 BabyLM Challenge.",
    "Touvron et al. (2023)": "LLaMA: Open and efficient foundation language models. arXiv:2302.13971.",
    "Venkataraman (2001)": "A statistical model for word discovery in transcribed speech. "
    "Computational Linguistics, 27, 351-372.",
    "Warner et al. (2024)": "Smarter, better, faster, longer: A modern bidirectional encoder. arXiv:2412.13663.",
    "Warstadt et al. (2023)": "Findings of the BabyLM Challenge. Proceedings of the 2023 BabyLM Challenge.",
}


def find_cited_references(text: str) -> list[str]:
    return [f"{key}. {work}" for key, work in REFERENCES.items() if key in text]
