import pytest

from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from tests.support.labs import (  # noqa: F401
    on_twins,
    share_warm_process,
    warm_process,
    without_hydra,
)
from tests.support.projects import Project


@pytest.fixture(params=["bubblewrap", "landlock"])
def sealed(request):
    """Makes projects whose studies run in each of the sandboxes."""
    if problem := {"bubblewrap": Bubblewrap, "landlock": Landlock}[request.param].probe():
        pytest.skip(problem)
    request.getfixturevalue("without_hydra")

    def make(*args, **config):
        project = Project(*args, **config)
        project.configure(sandbox={"backend": request.param})
        return project

    return make
