"""Loading a run's saved models, and querying their responses, candidate words (Tables 2 and 3) and states."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from memling.compute.checkpoints import load_tensors
from memling.corpus.words import split_words
from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.inputs import SentencesArg
from memling.files.paths import PathArg
from memling.files.sentences import read_sentences
from memling.files.text import read_json
from memling.lexicon.lexicon import Lexicon
from memling.recall.backends.selection import create_trainer
from memling.recall.data.batch import MARKER_ID, PaddedIds, UtteranceBatch
from memling.recall.data.chunk_encoding import ChunkVocabulary
from memling.recall.data.presentation import SentenceEncoder
from memling.recall.manifest import RecallRun
from memling.recall.models import ARCHITECTURES, RecallModel
from memling.recall.models.building import CPU, create_model, load_architecture
from memling.recall.models.state import compute_state_vectors
from memling.recall.settings import ModelSpec, RecallSettings, RetestSettings, load_stored_settings
from memling.recall.storage import (
    get_chunks_path,
    get_model_path,
    get_named_weights,
    get_vocabulary_path,
    list_saved_epochs,
    list_scheduled_epochs,
    resolve_save_interval,
)
from memling.recall.trainer import RecallTrainer, evaluate_stimuli, seed_test_noise
from memling.runs.arguments import check_argument_types
from memling.runs.classes import compute_class_fingerprints, get_class_name

CANDIDATE_COUNT = 10

CustomClasses = str | type | Sequence[str | type] | None
"""A user's own architectures, each as the class or as "module:Class"."""


@check_argument_types
def recall_model(
    run: PathArg,
    model: str | None = None,
    epoch: int | None = None,
    *,
    architecture: CustomClasses = None,
    hear_unknown: bool = False,
) -> SavedModel:
    """Load a trained model. It has `module` (the `nn.Module`), `vocabulary`, `embeddings()`, `states()` and `say()`.

    Args:
        run: A recall run, or its directory.
        model: A `run` of trials.csv, such as "h50r1". By default, the first.
        epoch: An epoch at which that model was saved. By default, the last.
        architecture: Your own class, or its name as "module:Class", if the run was trained with one.
        hear_unknown: Take sentences with words that the model does not know, and have it hear those as unknown.
    """
    overrides = {"unknown_stimuli": "hear"} if hear_unknown else None
    return SavedModels(RecallRun.load(run), architecture, overrides).load(model, epoch)


@check_argument_types
def recall_say(
    run: PathArg,
    sentence: SentencesArg,
    *,
    model: str | None = None,
    epoch: int | None = None,
    candidates: bool | None = None,
    architecture: CustomClasses = None,
    hear_unknown: bool = False,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Have a saved model repeat sentences. The arguments that are not listed here are those of `recall_model`.

    Args:
        sentence: One sentence as a string, several sentences, a DataFrame with a `text` column, or a file's `Path`.
        candidates: Give the ten most probable words at each position. That is the default for a single string.
        encoding: The encoding of a file.

    Returns:
        The columns `run`, `epoch`, `target` and `response`, with a row for each sentence. With `candidates` there is
        a row for each candidate, which also has its `position`, `rank`, `word` and `probability`.
    """
    encoding = RetestSettings.resolve(None, None, {"encoding": encoding}).encoding
    sentences = [sentence] if isinstance(sentence, str) else read_sentences(sentence, encoding).values()
    saved = recall_model(run, model, epoch, architecture=architecture, hear_unknown=hear_unknown)
    if candidates is None:
        candidates = isinstance(sentence, str)
    return saved.candidates(sentences) if candidates else saved.say(sentences)


class SavedModels:
    """All the models that a run has saved."""

    def __init__(
        self, run: RecallRun, classes: CustomClasses = None, overrides: Mapping[str, Any] | None = None
    ) -> None:
        """`overrides` replaces some of the run's `PresentationSettings`."""
        check_has_models(run)
        self.run_directory = run.path
        vocabulary = read_json(get_vocabulary_path(run.path))
        settings = resolve_save_interval(load_stored_settings(run.manifest), len(vocabulary))
        self.settings = settings.model_copy(update=overrides)
        self._classes = _resolve_classes(run, classes)
        chunks = ChunkVocabulary(Lexicon.load(get_chunks_path(run.path))) if settings.hearing == "chunks" else None
        self.sentence_encoder = SentenceEncoder(vocabulary, chunks, self.settings)
        self.model_specs = {spec.name: spec for spec in settings.model_specs}
        self.saved_epochs = list_saved_epochs(run.path, settings)
        self.scheduled_epochs = list_scheduled_epochs(run.path, settings)
        if not self.saved_epochs:
            raise InputError(f"{run.path} has no saved models of sentence recall.")

    def load(self, name: str | None = None, epoch: int | None = None) -> SavedModel:
        """Load the model `name` (by default the first) at `epoch` (by default its last)."""
        name = name or next(iter(self.saved_epochs))
        if name not in self.saved_epochs:
            raise InputError(
                f"{self.run_directory} has no model {name!r}. {format_suggestions(name, self.saved_epochs)}"
            )
        epoch = self.saved_epochs[name][-1] if epoch is None else epoch
        if epoch not in self.saved_epochs[name]:
            epochs = format_truncated_list(map(str, self.saved_epochs[name]), 20)
            raise InputError(
                f"{name} was saved at epochs {epochs}, not {epoch}. "
                "The settings `save_every` and `save_runs` keep more."
            )
        return self.load_weights(self.create_module(name), name, epoch)

    def get_model_settings(self, name: str) -> RecallSettings:
        """Return the settings of the model `name`, with its class. A stored class name is never imported."""
        stored = self.settings.select_architecture(self.model_specs[name]).only_architecture
        if stored not in self._classes:
            raise InputError(
                f"{self.run_directory} was trained with the class {stored}, and opening a run never imports code. "
                f"Name the class again, as in --architecture {stored}."
            )
        return self.settings.model_copy(update={"architecture": self._classes[stored]})

    def create_module(self, name: str) -> RecallModel:
        chunk_count = 0 if self.sentence_encoder.chunks is None else len(self.sentence_encoder.chunks)
        return create_model(
            self.get_model_settings(name), self.model_specs[name], len(self.sentence_encoder.vocabulary), chunk_count
        )

    def load_weights(self, module: RecallModel, name: str, epoch: int) -> SavedModel:
        """Load a saved model's weights into `module`, which is much faster than creating a new module."""
        file = get_model_path(self.run_directory, name, epoch)
        weights = load_tensors(file, "Restore it from a copy.")
        for weight_name, tensor in get_named_weights(module).items():
            if weight_name not in weights or weights[weight_name].shape != tensor.shape:
                raise InputError(f"{file} is not a model of this run. Restore it from a copy.")
            tensor.copy_(weights[weight_name])
        return SavedModel(
            module.eval(),
            self.model_specs[name],
            epoch,
            replace(self.sentence_encoder, settings=self.get_model_settings(name)),
        )


class SavedModel:
    """One model at one epoch, on the CPU. Each method takes one sentence or several."""

    def __init__(self, module: RecallModel, spec: ModelSpec, epoch: int, sentence_encoder: SentenceEncoder) -> None:
        self.module = module
        """The `nn.Module`. It takes and gives indices into `vocabulary`."""
        self.vocabulary = sentence_encoder.vocabulary
        self.spec = spec
        self.epoch = epoch
        self._sentence_encoder = sentence_encoder
        self._settings = sentence_encoder.settings

    def __repr__(self) -> str:
        return f"SavedModel({self.spec.name!r}, epoch={self.epoch}, words={len(self.vocabulary)})"

    def embeddings(self, side: Literal["encoder", "decoder", "output"] = "encoder") -> pd.DataFrame:
        """A row for each word, from the encoder's or the decoder's embeddings, or from the output layer."""
        module, chunks = self.module, self._sentence_encoder.chunks
        layers = {"encoder": module.encoder_embedding, "decoder": module.decoder_embedding, "output": module.output}
        if side not in layers:
            raise InputError(f"There are no embeddings {side!r}. {format_suggestions(side, layers)}")
        chunk_names = chunks.names if chunks is not None and side == "encoder" else []
        words = pd.Index([*self.vocabulary, *chunk_names], name="word")
        return pd.DataFrame(layers[side].get_parameter("weight").detach().numpy(), index=words, copy=True)

    def states(self, sentences: str | Iterable[str]) -> pd.DataFrame:
        """A row for each sentence, with the encoder's state after it, before any decay or noise."""
        targets, batch = self._encode_sentences(sentences)
        vectors = compute_state_vectors(self.module, batch, self._settings)
        return pd.DataFrame(vectors.numpy(), index=pd.Index(targets, name="sentence"))

    def say(self, sentences: str | Iterable[str]) -> pd.DataFrame:
        """A row for each sentence, with the model's response."""
        targets, batch = self._encode_sentences(sentences)
        responses = [self._sentence_encoder.decode(ids) for ids in self.evaluate(batch)[0].tolist()]
        return pd.DataFrame({"run": self.spec.name, "epoch": self.epoch, "target": targets, "response": responses})

    def candidates(self, sentences: str | Iterable[str]) -> pd.DataFrame:
        """The most probable words at each position of each response, up to its end marker."""
        targets, batch = self._encode_sentences(sentences)
        tables = [self._build_candidate_table(target, batch[row : row + 1]) for row, target in enumerate(targets)]
        return pd.concat(tables, ignore_index=True)

    def evaluate(self, stimuli: UtteranceBatch) -> tuple[PaddedIds, np.ndarray]:
        """Return the responses and the targets' log-probabilities, identical to those that training recorded."""
        responses, log_probs = evaluate_stimuli(self._trainer, self._settings, [self.spec], self.epoch, stimuli)
        return responses[0], log_probs[0]

    @cached_property
    def _trainer(self) -> RecallTrainer:
        return create_trainer([self.module], self._settings, CPU)

    def _build_candidate_table(self, target: str, stimulus: UtteranceBatch) -> pd.DataFrame:
        rows, response_ids = [], []
        with seed_test_noise(self._settings, self.spec, self.epoch, stimulus):
            for position, logits in enumerate(self._trainer.decode_greedy(stimulus[np.newaxis]), 1):
                probabilities, ids = logits[0, 0].softmax(0).topk(min(CANDIDATE_COUNT, len(self.vocabulary)))
                for rank, (word, probability) in enumerate(zip(ids.tolist(), probabilities.tolist(), strict=True), 1):
                    rows.append((position, rank, self.vocabulary[word], probability))
                response_ids.append(int(ids[0]))
                if response_ids[-1] == MARKER_ID:
                    break
        trial = pd.DataFrame([{"run": self.spec.name, "epoch": self.epoch, "target": target}])
        table = trial.merge(pd.DataFrame(rows, columns=["position", "rank", "word", "probability"]), how="cross")
        return table.assign(response=self._sentence_encoder.decode(response_ids))

    def _encode_sentences(self, sentences: str | Iterable[str]) -> tuple[list[str], UtteranceBatch]:
        """Return the normalised text and the ids of `sentences`."""
        texts = [sentences] if isinstance(sentences, str) else list(sentences)
        if not texts:
            raise InputError("`sentences` is empty. Give at least one sentence.")
        tokenized, max_words = [split_words(text) for text in texts], self._settings.max_words
        for text, words in zip(texts, tokenized, strict=True):
            if not 0 < len(words) <= max_words:
                raise InputError(
                    f"The models take 1 to {max_words} words (`max_words`), and {text[:60]!r} has {len(words)}."
                )
        unknown = dict.fromkeys(
            word for words in self._sentence_encoder.find_unknown_words(tokenized) for word in words
        )
        if unknown and self._settings.unknown_stimuli != "hear":
            raise InputError(
                f"The models do not know {format_truncated_list(unknown)}. To have such words heard as unknown, "
                "add --hear-unknown (in Python, hear_unknown=True)."
            )
        return [" ".join(words) for words in tokenized], self._sentence_encoder.encode(tokenized)


def check_has_models(run: RecallRun) -> None:
    if "trained_in" in run.manifest:
        raise InputError(f"{run.path} holds a test. Its models are in the run {run.manifest['trained_in']}.")
    if run.kind != "recall" or not get_vocabulary_path(run.path).exists():
        raise InputError(f"{run.path} has no saved models of sentence recall.")


def _resolve_classes(run: RecallRun, custom_classes: CustomClasses) -> dict[str | type, type]:
    """Map the run's architecture names to classes: the built-in ones, and the matching `custom_classes`."""
    stored = list(load_stored_settings(run.manifest).architectures.values())
    classes: dict[str | type, type] = {name: model for name, model in ARCHITECTURES.items() if name in stored}
    custom_names = [name for name in stored if name not in classes]
    hashes = [file["sha256"] for file in run.manifest["inputs"] if file["role"] == "architecture"]
    name_by_hash = dict(zip(hashes, custom_names, strict=True))
    for architecture in map(
        load_architecture, [custom_classes] if isinstance(custom_classes, str | type) else custom_classes or []
    ):
        fingerprints = compute_class_fingerprints("architecture", architecture)
        if fingerprints and fingerprints[0]["sha256"] in name_by_hash:
            classes[name_by_hash[fingerprints[0]["sha256"]]] = architecture
        elif architecture not in classes.values():
            raise InputError(
                f"{run.path} was trained with {format_truncated_list(map(str, stored))}, whose code was not that of "
                f"{get_class_name(architecture)} as it is now."
            )
        elif len(stored) > 1:
            raise InputError("--architecture only names a class of your own. Choose a model by its name, with --model.")
    return classes
