import pytest

from tests.support.labs import no_hydra, on_twins, share_warm_process, warm_process  # noqa: F401


@pytest.fixture(autouse=True)
def plain_settings(request):
    request.getfixturevalue("no_hydra")
