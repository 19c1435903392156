"""From a plain repository to a contract."""
