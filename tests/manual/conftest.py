import pytest

from tests.manual.inputs import write_inputs
from tests.manual.runner import PageRunner


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    write_inputs(directory)
    return PageRunner(directory)
