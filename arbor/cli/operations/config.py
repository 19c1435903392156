"""`arbor config`: prints the composed settings."""

import json
import sys

from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.config.loading.files import to_yaml
from arbor.text import plain


def print_config(invocation: Invocation, as_json: bool) -> None:
    """Print the settings without their secrets, and any notice about them on standard error."""
    settings = compose(invocation)
    for notice in settings.notices_for("arbor"):
        print(plain(notice), file=sys.stderr)

    data = settings.config.without_secrets()
    if as_json:
        print(json.dumps(data, indent=2))
    else:
        print(plain(to_yaml(data)).rstrip("\n"))
