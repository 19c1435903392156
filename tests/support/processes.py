"""Finds the processes that a test's commands have left running."""

import uuid

import psutil


def unique_seconds():
    """Return a long time for `sleep`, by which this test's processes are told from all others."""
    return f"200.{uuid.uuid4().int % 10**9}"


def sleepers(seconds):
    """Return the processes that sleep for so long."""
    processes = psutil.process_iter(["cmdline"])
    return [process for process in processes if process.info["cmdline"] == ["sleep", seconds]]
