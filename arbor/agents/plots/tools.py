"""The `plots` tool of the executor and of the strategist."""

import asyncio
from collections.abc import Callable
from typing import Any

from arbor.agents.llm.connection import Connection
from arbor.agents.llm.pictures import Illustrated
from arbor.agents.llm.tools import Tool
from arbor.agents.lookup import locate_node
from arbor.agents.plots import describing, drawing, images
from arbor.agents.roles import Archive, Files, Workspace
from arbor.curves import Chart, Picture, Plots, charts, is_log, read_curves, read_picture
from arbor.errors import UsageError
from arbor.text import one_line
from arbor.tree import ROOT

_MAX_PICTURES = 3  # in one result, beside the charts
_MAX_FILE_BYTES = 64_000_000
_MAX_LISTED_CHARACTERS = 1000


def executor_plot_tools(workspace: Workspace, client: Connection) -> list[Tool[Any]]:
    """Return the executor's tool, if the task has anything to show."""

    @Tool
    async def plots(path: str = "", name: str = "") -> Illustrated:
        """The curves and pictures of your last `evaluate`, or the picture or log at `path`. `name`
        narrows them.
        """
        if path:
            own = await asyncio.to_thread(_read_file, workspace, path)
            return await _show(own, Plots(), "", name, client)
        own, starting = workspace.evaluated_plots()
        return await _show(own, starting, "before your edits", name, client)

    return [plots] if _has_plots(client) else []


def strategist_plot_tools(archive: Archive, client: Connection) -> list[Tool[Any]]:
    """Return the strategist's tool, if the task has anything to show."""

    def plots_of(node: str) -> Plots:
        study, node_id = locate_node(archive, archive.earlier, node)
        return study.plots(node_id)

    @Tool
    async def plots(node: str, beside: str = ROOT, name: str = "") -> Illustrated:
        """A node's dev curves and pictures. `name` narrows them."""
        others = Plots() if beside == node else plots_of(beside)
        other_name = "baseline" if beside == ROOT else f"node {beside}"
        return await _show(plots_of(node), others, other_name, name, client)

    return [plots] if _has_plots(client) else []


def _has_plots(client: Connection) -> bool:
    task = client.config.task
    has_picture = bool(task.picture) and not task.answers
    return bool(task.eval.keep) or (has_picture and client.takes_pictures)


def _read_file(files: Files, path: str) -> Plots:
    real_path = files.resolve(path)
    if not real_path.is_file() or real_path.stat().st_size > _MAX_FILE_BYTES:
        raise UsageError(f"{path} is not a file of at most 64 MB")
    content = real_path.read_bytes()
    if is_log(path):
        return read_curves({path: content})
    picture = read_picture(path, content)
    if not picture:
        raise UsageError(f"{path} is no picture, CSV, TSV or TensorBoard event file")
    return Plots(pictures=[picture])


async def _show(
    plots: Plots, others: Plots, other_name: str, wanted: str, client: Connection
) -> Illustrated:
    """Describe the first of the plots that have `wanted` in their name, and list the rest."""

    def is_wanted(*names: str) -> bool:
        return any(wanted.lower() in name.lower() for name in names)

    curves = [curve for curve in plots.curves if is_wanted(curve.name, curve.source)]
    shown_charts = charts(curves, others.curves)[: drawing.MAX_CHARTS]
    pictures = [picture for picture in plots.pictures if is_wanted(picture.source)]
    shown_pictures = pictures[:_MAX_PICTURES]

    lines = [line for chart in shown_charts for line in describing.describe(chart, other_name)]
    encoded: list[bytes] = []
    if client.takes_pictures:
        encoded = await _encode(shown_charts, shown_pictures, other_name, lines.append)
    elif pictures:
        shown_pictures = pictures
        sources = ", ".join(picture.source for picture in pictures)
        lines.append(f"Pictures, which you can't be shown: {sources}")

    shown_names = {curve.name for chart in shown_charts for curve, _ in chart.lines}
    rest = [curve.name for curve in plots.curves if curve.name not in shown_names]
    rest += [picture.source for picture in plots.pictures if picture not in shown_pictures]
    if rest:
        lines.append(f"Others, by `name`: {one_line(', '.join(rest), _MAX_LISTED_CHARACTERS)}")
    lines += map(str, plots.notes)
    return Illustrated("\n".join(lines) or "That run left no curve or picture.", encoded)


async def _encode(
    shown_charts: list[Chart], pictures: list[Picture], other_name: str, say: Callable[[str], None]
) -> list[bytes]:
    """Return the images, and say what each one is."""
    encoded = []
    if shown_charts:
        # Not in a thread, since matplotlib's settings are the whole process's.
        encoded.append(drawing.draw(shown_charts, other_name))
        say("Image 1: these curves.")
    for picture in pictures:
        try:
            encoded.append(await asyncio.to_thread(images.for_a_model, picture))
        except images.Unreadable as error:
            say(f"{picture.source} can't be shown: {error}.")
        else:
            say(f"Image {len(encoded)}: {picture.source}")
    return encoded
