from contextlib import ExitStack

import pytest

from .cluster import busy_cluster


class Clusters:
    """A cluster takes a minute to set up, so tests share one for as long as they pass and want the same."""

    def __init__(self):
        self._stack, self._shape, self._cluster = ExitStack(), None, None

    def get(self, **shape):
        if shape != self._shape:
            self.close()
            self._cluster, self._shape = self._stack.enter_context(busy_cluster(**shape)), shape
        return self._cluster

    def close(self):
        self._shape = None
        self._stack.close()


@pytest.fixture(scope="module")
def _clusters():
    clusters = Clusters()
    yield clusters
    clusters.close()


@pytest.fixture
def cluster_of(_clusters, request):
    failures = request.session.testsfailed
    yield _clusters.get
    if request.session.testsfailed > failures:
        _clusters.close()
