"""Reading and validating the inputs of `recall run`."""

import numpy as np

from memling.compute.devices import choose_device
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.errors import InputError, format_truncated_list
from memling.files.inputs import CorpusArg, TableArg, compute_fingerprint
from memling.files.text import read_json
from memling.lexicon.lexicon import Lexicon, LexiconArg, as_lexicon, resolve_lexicon_path
from memling.recall.data.chunk_encoding import ChunkVocabulary
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.presentation import SentenceEncoder, StimulusPresentation, read_stimuli_or_default
from memling.recall.manifest import RecallRun
from memling.recall.models.building import check_architecture, load_architecture
from memling.recall.settings import RecallSettings
from memling.recall.storage import get_chunks_path, get_vocabulary_path, resolve_save_interval
from memling.recall.tables import check_scoring, check_stimuli
from memling.runs.classes import compute_class_fingerprints
from memling.stimuli.items import Stimuli


class Experiment:
    """The inputs that a run's conditions share. The constructor validates them, and writes nothing."""

    def __init__(
        self,
        corpus: CorpusArg,
        stimuli: TableArg | None,
        lexicon: LexiconArg | None,
        settings: RecallSettings,
        device: str,
    ) -> None:
        if (lexicon is None) != (settings.hearing == "words"):
            raise InputError(
                f"`hearing` is {settings.hearing!r}, but --lexicon is {'missing' if lexicon is None else 'given'}. "
                "Hearing chunks needs --lexicon, and a lexicon needs `hearing` to be chunks or both."
            )
        classes = {name: load_architecture(entry) for name, entry in settings.architectures.items()}
        self.device = choose_device(device)
        self.uses_default_stimuli = stimuli is None
        self.stimuli = read_stimuli_or_default(stimuli, settings)
        self._check_table_size(settings)
        _check_stimulus_lengths(self.stimuli, settings.max_words)
        self.source_corpus = read_corpus(corpus, settings)
        """The corpus as it was read. Each condition encodes it as a `TrainingCorpus`."""
        self.utterances = Utterances.from_lines(self.source_corpus.lines)
        if settings.by_child:
            children = self.source_corpus.children
            settings = settings.fill_corpus_settings([children.names[index] for index in np.unique(children.ids)])
            self._check_table_size(settings)
        else:
            settings = settings.fill_corpus_settings([])
        self.inputs = [*self.source_corpus.fingerprints, self.stimuli.fingerprint]

        self.conditions = []
        """One condition, or with `hearing=both` the word condition and then the chunk condition."""
        if settings.hearing != "chunks":
            self.conditions.append(InputCondition(self, settings, None))
        if lexicon is not None:
            chunks = ChunkVocabulary.from_corpus(self.utterances.to_lines(), as_lexicon(lexicon), settings.min_count)
            self.conditions.append(InputCondition(self, settings.model_copy(update={"hearing": "chunks"}), chunks))
            if isinstance(lexicon, Lexicon):
                self.inputs.append(lexicon.fingerprint("lexicon"))
            else:
                self.inputs.append(compute_fingerprint("lexicon", resolve_lexicon_path(lexicon)))

        for name, architecture in classes.items():
            fingerprints = compute_class_fingerprints("architecture", architecture)
            if fingerprints:
                class_settings = settings.model_copy(update={"architecture": settings.architectures[name]})
                check_architecture(class_settings, len(self.conditions[0].corpus.vocabulary))
                self.inputs += fingerprints
        check_scoring(self.conditions[0].presentation)

    def _check_table_size(self, settings: RecallSettings) -> None:
        test_count = len(settings.model_specs) * len(settings.test_epochs)
        check_stimuli(self.stimuli, test_count, "Raise `test_every`, or use fewer runs or stimuli.")


class InputCondition:
    """The training corpus and the stimuli, encoded as words or as `chunks`. Each condition has its own run."""

    def __init__(self, experiment: Experiment, settings: RecallSettings, chunks: ChunkVocabulary | None) -> None:
        self.settings = settings
        children = experiment.source_corpus.children if settings.by_child else None
        ages = experiment.source_corpus.ages if settings.input_order == "age" else None
        self.corpus = TrainingCorpus(experiment.utterances, settings, chunks, children, ages)
        # Training reads `corpus.settings`, with `save_every` filled in. The manifest stores `settings`, without it.
        self.corpus.settings = resolve_save_interval(settings, len(self.corpus.vocabulary))
        sentence_encoder = SentenceEncoder(self.corpus.vocabulary, chunks, settings)
        self.presentation = StimulusPresentation.from_stimuli(experiment.stimuli, sentence_encoder)

    def check_corpus_unchanged(self, run: RecallRun) -> None:
        """Raise `InputError` if `run` stored another vocabulary or corpus summary, as another memling version may."""
        corpus = self.corpus
        changes = []
        if get_vocabulary_path(run.path).exists():
            words = set(read_json(get_vocabulary_path(run.path))) ^ set(corpus.vocabulary)
            if words:
                changes.append(f"the vocabulary differs in {format_truncated_list(sorted(words))}")
        if corpus.chunks is not None and get_chunks_path(run.path).exists():
            chunks = set(ChunkVocabulary(Lexicon.load(get_chunks_path(run.path))).names) ^ set(corpus.chunks.names)
            if chunks:
                changes.append(f"the chunks differ in {format_truncated_list(sorted(chunks))}")
        if "corpus" in run.manifest and run.manifest["corpus"] != corpus.summary:
            changes.append("the numbers of utterances or words differ")
        if changes:
            raise InputError(
                f"{run.path} cannot be resumed, because its corpus is now read differently: {'; '.join(changes)}. "
                f"Finish it with memling {run.manifest['versions']['memling']}, which began it, or use another --out."
            )


def _check_stimulus_lengths(stimuli: Stimuli, max_words: int) -> None:
    for line, words in zip(stimuli.table.index, stimuli.words, strict=True):
        if len(words) > max_words:
            raise InputError(
                f"{stimuli.name}, line {line}: {len(words)} words, but the limit is {max_words}. "
                "Shorten it, or raise `max_words`."
            )
