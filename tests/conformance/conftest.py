import pytest

from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from tests.support.labs import no_hydra, on_twins, share_warm_process, warm_process  # noqa: F401
from tests.support.projects import Project


@pytest.fixture(params=["bubblewrap", "landlock"])
def sealed(request):
    """Makes projects whose studies run in each of the sandboxes."""
    if problem := {"bubblewrap": Bubblewrap, "landlock": Landlock}[request.param].probe():
        pytest.skip(problem)
    request.getfixturevalue("no_hydra")

    def make(*args, **config):
        project = Project(*args, **config)
        project.configure(sandbox={"backend": request.param})
        return project

    return make
