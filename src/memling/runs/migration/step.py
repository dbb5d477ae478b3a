"""One step of the migration: from one format to the next, for some kinds of run."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

RawManifest = dict[str, Any]
"""A manifest in any format, whose keys may differ from those of `runs.manifest.Manifest`."""


@dataclass(frozen=True)
class MigrationStep:
    kinds: Collection[str]
    """The kinds of run to which it applies."""
    from_format: int = 1
    """The format that it takes a run from, to the next."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The value that a run really had for each setting that it may not have written."""
    unrecorded: Mapping[str, Any] = field(default_factory=dict)
    """Settings that used to be inferred. The run has these values, unless the command that resumes it gives others."""
    changed_defaults: Collection[str] = ()
    """Settings whose defaults have changed since. The run keeps its values, unless the command gives them."""
    allowed_values: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The built-in values of the `changed_defaults` that can name a class. No other stored value is kept."""
    renamed_presets: Mapping[str, str] = field(default_factory=dict)
    """The current names of presets whose former names now mean other presets."""
    former_defaults: Mapping[str, Any] = field(default_factory=dict)
    """The old defaults of settings whose default is now None. A run that had one gets None, and resumes with either."""
    manifest: Callable[[RawManifest, Path], None] | None = None
    """Brings the rest of the manifest up to date, in place. It may read the run's directory, but not write to it."""
    table: Callable[[str, pd.DataFrame], pd.DataFrame] | None = None
    """Brings a table up to date as it is read. It must leave a table of the current format as it is."""
    work: Callable[[Path], None] | None = None
    """Rewrites the files from which an unfinished run resumes. It must be idempotent."""
