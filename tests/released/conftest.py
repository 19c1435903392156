from tests.support.labs import share_warm_process, warm_process  # noqa: F401 - they are fixtures
