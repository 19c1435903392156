"""A script for the model server that plays the strategist and the executors of a whole study."""

import re

from tests.support.model_server import call

BY_MODEL = {"strategist": {"kind": "llm"}, "executor": {"kind": "llm", "command": None}}


def researcher(*plans):
    """Return a script that makes these plans in order, carries them out, and then stops."""
    rest = iter(plans)

    def script(request):
        if "plan" in request.tools:
            return call("plan", **next(rest, {"stop": "Nothing is left."}))
        if "reflect" in request.tools:
            return reflect(request)
        return execute(request)

    return script


def ideas(*commands):
    """Return a plan with an idea for each shell command."""
    return {"ideas": [{"parent": "ROOT", "hypothesis": f"Run `{command}`"} for command in commands]}


def execute(request):
    """Run what stands between backticks in the hypothesis, then evaluate, and then report."""
    command = re.search(r"# Your hypothesis.*?`(.*?)`", request.text, re.DOTALL)[1]
    steps = [call("bash", command=command), call("evaluate"), call("finish", report="Done.")]
    return steps[min(len(request.results), 2)]


def reflect(request):
    """Give each node that is asked about an insight that names it and the node that finished."""
    ids = request.last.rpartition("insights for: ")[2].strip().split(", ")
    insights = [{"node": id, "insight": f"Insight of {id} after {ids[0]}."} for id in ids]
    return call("reflect", insights=insights)
