"""Downloading models from the Hugging Face Hub, and listing their revisions, online or from the local cache."""

from contextlib import suppress
from pathlib import Path

lazy import huggingface_hub
lazy import huggingface_hub.constants as hub_constants
lazy import huggingface_hub.errors as hub_errors
lazy from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from memling.errors import InputError
from memling.files.text import read_json
from memling.files.writing import write_json
from memling.runs.progress import log

MODEL_FILE_PATTERNS = ("*.json", "*.safetensors", "*.txt", "*.model", "*.py")
PYTORCH_WEIGHTS_PATTERN = "pytorch_model*.bin"
LOGIN_ADVICE = "log in with `hf auth login`, or set HF_TOKEN"


def has_safetensors_weights(directory: Path) -> bool:
    return any((directory / name).is_file() for name in ("model.safetensors", "model.safetensors.index.json"))


def is_repository_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except hub_errors.HFValidationError:
        return False
    return True


def download_model(repository: str, description: str, revision: str | None = None) -> Path:
    """Return the directory of a cached snapshot. `description` names the model in the error message.

    PyTorch weights are downloaded only if the revision has no safetensors weights.
    """

    def download_files(patterns: list[str]) -> Path:
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
            )
        )

    try:
        directory = download_files([*MODEL_FILE_PATTERNS, "chat_template.jinja"])
        return directory if has_safetensors_weights(directory) else download_files([PYTORCH_WEIGHTS_PATTERN])
    except Exception as error:  # The exception types depend on the HTTP client.
        raise _build_download_error(repository, description, error) from None


def list_revisions(repository: str) -> dict[str, str]:
    """Return the commit of each branch and tag. If the Hub is unreachable, return the cached listing."""
    listing_file = Path(hub_constants.HF_ASSETS_CACHE, "memling", repository, "revisions.json")
    try:
        refs = huggingface_hub.list_repo_refs(repository)
    except Exception as error:  # The exception types depend on the HTTP client.
        commits = read_json(listing_file) if listing_file.is_file() else _scan_cached_revisions(repository)
        if commits.keys() <= {"main"}:
            raise _build_download_error(repository, f"the branches of {repository}", error) from None
        log.warning("Using the %d cached branches of %s. %s", len(commits), repository, _describe_error(error))
        return commits
    # A branch takes precedence over a tag of the same name.
    commits = {ref.name: ref.target_commit for ref in (*refs.tags, *refs.branches)}
    # A download by commit leaves no branch name in the Hub's cache.
    with suppress(OSError):  # The cache may be read-only.
        write_json(listing_file, commits)
    return commits


def _scan_cached_revisions(repository: str) -> dict[str, str]:
    """Return the commit of each revision that another program has downloaded by name."""
    try:
        repositories = huggingface_hub.scan_cache_dir().repos
    except hub_errors.CacheNotFound:
        return {}
    return {
        name: revision.commit_hash
        for cached in repositories
        if (cached.repo_type, cached.repo_id) == ("model", repository)
        for name, revision in cached.refs.items()
    }


def _build_download_error(repository: str, description: str, error: Exception) -> InputError:
    # A failed request is reported as a cache miss, with the HTTP error as its cause.
    causes = (error, error.__cause__)
    if any(isinstance(cause, hub_errors.GatedRepoError) for cause in causes):
        reason = f"The model is gated. Accept its terms at https://huggingface.co/{repository}, and {LOGIN_ADVICE}."
    elif any(isinstance(cause, hub_errors.RepositoryNotFoundError) for cause in causes):
        reason = f"The Hub has no public model of that name. Check the name. For a private model, {LOGIN_ADVICE}."
    elif any(isinstance(cause, hub_errors.OfflineModeIsEnabled) for cause in causes):
        reason = "It is not in the local cache, and HF_HUB_OFFLINE is set. Run the command once without it."
    else:
        reason = _describe_error(error)
    return InputError(f"The Hugging Face Hub did not supply {description}. {reason}")


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
