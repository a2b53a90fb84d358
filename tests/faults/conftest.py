from contextlib import ExitStack

import pytest

from .stage import staged


class Stages:
    """A stage takes a minute to set up, so tests share one for as long as they pass and want the same."""

    def __init__(self):
        self._stack, self._shape, self._stage = ExitStack(), None, None

    def get(self, **shape):
        if shape != self._shape:
            self.close()
            self._stage, self._shape = self._stack.enter_context(staged(**shape)), shape
        return self._stage

    def close(self):
        self._shape = None
        self._stack.close()


@pytest.fixture(scope="module")
def _stages():
    stages = Stages()
    yield stages
    stages.close()


@pytest.fixture
def stage_of(_stages, request):
    failures = request.session.testsfailed
    yield _stages.get
    if request.session.testsfailed > failures:
        _stages.close()
