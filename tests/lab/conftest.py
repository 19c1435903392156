from tests.support.labs import on_twins, share_warm_process, warm_process  # noqa: F401
