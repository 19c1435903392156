import pytest

from tests.support.labs import (  # noqa: F401
    on_twins,
    share_warm_process,
    warm_process,
    without_hydra,
)


@pytest.fixture(autouse=True)
def plain_settings(request):
    request.getfixturevalue("without_hydra")
