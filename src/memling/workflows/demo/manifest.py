"""The typed manifest and `Run` class of the demo."""

from memling.runs.manifest import Manifest
from memling.runs.run import Run


class DemoManifest(Manifest, total=False):
    """The demo has only the common keys. Its `parts` names its four runs."""


class DemoRun(Run):
    KIND = "demo"
    manifest: DemoManifest
