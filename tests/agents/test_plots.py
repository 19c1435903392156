"""Models look at curves and pictures: the tool, each wire format, the budget and the transcript."""

import asyncio
import base64
import io
import re
from contextlib import nullcontext

import pytest
from PIL import Image

from arbor.agents.llm import Agent, Tool, Transcript, Unmetered, connect
from arbor.agents.llm.pictures import MAX_BYTES, MAX_IN_CONTEXT, Illustrated
from arbor.agents.plots import drawing, images
from arbor.config import Config
from arbor.curves import charts, read_curves, read_picture
from tests.support import trainings
from tests.support.model_server import ModelServer, Reply, call, error, in_turn
from tests.support.projects import Project
from tests.support.subscriptions import WITH_REAL_PROGRAMS, service, sign_in

PICTURE = trainings.png()
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 1">{}</svg>'
FINISH = call("finish", report="Done.")


class Reservations(Unmetered):
    def __init__(self):
        self.tokens = []

    def hold(self, tokens, cost):
        self.tokens.append(tokens)
        return nullcontext()


def converse(llm, pictures=(PICTURE,), path=None, meter=None, **config):
    @Tool
    async def show() -> Illustrated:
        """Show it."""
        return Illustrated("A red field.", list(pictures))

    @Tool
    async def finish(report: str) -> str:
        """End the work."""
        return report

    client = connect(Config(llm=llm, **config), "executor", meter)
    agent = Agent(client, "Be brief.", [show], finish, Transcript(path))
    agent.say("Begin.")
    return asyncio.run(agent.run(30))


def pictures_in(request):
    found = re.findall(rb"iVBORw0KGgo[A-Za-z0-9+/=]+", request.raw)
    return [base64.b64decode(text) for text in found]


def opened(content):
    return Image.open(io.BytesIO(content))


@pytest.mark.parametrize("format", ["anthropic", "responses", "chat"])
def test_pictures_stand_where_each_format_takes_them(format):
    with ModelServer(in_turn(Reply(calls=[("show", {})] * 2), FINISH)) as server:
        converse(server.llm(format, images=True if format == "chat" else None))
    request = server.requests[1]
    assert request.results == ["A red field."] * 2
    assert pictures_in(request) == [PICTURE] * 2
    if format == "anthropic":
        image = request.body["messages"][-1]["content"][0]["content"][1]
        assert (image["type"], image["source"]["media_type"]) == ("image", "image/png")
    elif format == "responses":
        parts = request.body["input"][-1]["output"]
        assert [part["type"] for part in parts] == ["input_text", "input_image"]
    else:
        *results, last = request.body["messages"][-3:]
        assert [result["content"] for result in results] == ["A red field."] * 2
        assert (last["role"], last["content"][1]["type"]) == ("user", "image_url")


def test_a_picture_is_stored_once_beside_the_transcript_and_outlasts_a_resume(tmp_path):
    path = tmp_path / "transcript.jsonl"
    with ModelServer(in_turn(call("show"), call("show"), FINISH)) as server:
        converse(server.llm("anthropic"), path=path)
        (file,) = (tmp_path / "pictures").iterdir()
        assert file.read_bytes() == PICTURE
        assert "iVBOR" not in path.read_text()
        converse(server.llm("anthropic"), path=path)
        assert pictures_in(server.requests[-1]) == [PICTURE] * 2
        file.unlink()
        converse(server.llm("anthropic"), path=path)
        assert "images are left out" in server.requests[-1].results[0]


def test_a_picture_is_reserved_by_its_tokens_until_the_provider_has_counted_it():
    def reserved(pictures):
        meter = Reservations()
        show = Reply(calls=[("show", {})], tokens=(100, 5))
        with ModelServer(in_turn(show, Reply("Well.", tokens=(100, 5)), FINISH)) as server:
            converse(server.llm("anthropic"), pictures, meter=meter)
        return meter.tokens

    large = PICTURE + bytes(300_000)
    extra = [a - b for a, b in zip(reserved([large]), reserved([]), strict=True)]
    assert extra[0] == extra[2] == 0
    assert 2600 <= extra[1] < 2700


@pytest.mark.parametrize(("count", "window"), [(MAX_IN_CONTEXT + 1, 200_000), (4, 10_000)])
def test_pictures_that_fill_the_context_are_compacted_away(count, window):
    with ModelServer(in_turn(call("show"), "I saw red.", FINISH)) as server:
        converse(server.llm("anthropic"), [PICTURE] * count, context={"window": window})
    assert "I saw red." in server.requests[-1].last
    assert not any(map(pictures_in, server.requests))


def test_a_server_that_refuses_pictures_is_asked_again_without_them():
    refusal = error(500, "image input is not supported")
    with ModelServer(in_turn(call("show"), refusal, call("show"), FINISH)) as server:
        assert converse(server.llm(images=True, max_retries=0)) == "Done."
    assert [len(pictures_in(request)) for request in server.requests] == [0, 1, 0, 0]


@pytest.mark.parametrize("takes_pictures", [True, pytest.param(False, marks=pytest.mark.heavy)])
def test_an_executor_and_a_strategist_look_at_dev_curves(tmp_path, takes_pictures):
    executor = in_turn(
        call("plots"),
        call("write", path="src/a.txt", content="2\n"),
        call("evaluate"),
        call("plots"),
        call("plots", path="drawn.svg"),
        call("plots", path="../outside.png"),
        FINISH,
    )
    strategist = in_turn(call("plots", node="1", name="loss"), call("plan", stop="Enough."))
    last = {}

    def script(request):
        if "reflect" in request.tools:
            return "Nothing."
        role = "strategist" if "plan" in request.tools else "executor"
        last[role] = request
        return strategist(request) if role == "strategist" else executor(request)

    files = {"eval.sh": trainings.EVAL, "drawn.svg": SVG.format("")}
    with ModelServer(script) as server:
        Project(tmp_path, files, task={"eval": {"keep": ["logs"]}}).run(
            "Add two",
            llm=server.llm(images=takes_pictures),
            executor={"kind": "llm", "command": None},
            strategist={"kind": "llm"},
        )

    too_early, _, _, evaluated, drawn, outside = last["executor"].results
    assert "Call `evaluate` first" in too_early
    assert "0.952 at 0, 0.752 at 1\n  before your edits: 0.95 at 0, 0.75 at 1" in evaluated
    assert "drawn.svg" in drawn
    assert outside.startswith("Error")
    of_node = last["strategist"].results[0]
    assert "0.752 at 1\n  baseline: 0.95 at 0" in of_node
    assert "Others, by `name`: val_dev, logs/dev.svg" in of_node
    counts = [len(pictures_in(last[role])) for role in ("executor", "strategist")]
    assert counts == ([3, 1] if takes_pictures else [0, 0])
    assert not any("val_test" in request.text for request in server.requests)


def test_a_task_that_keeps_nothing_gets_no_tool(tmp_path):
    with ModelServer(in_turn(FINISH)) as server:
        executor = {"kind": "llm", "command": None}
        Project(tmp_path).run("Add two", llm=server.llm(images=True), executor=executor)
    assert "evaluate" in server.requests[0].tools
    assert "plots" not in server.requests[0].tools


def test_odd_names_and_numbers_can_be_drawn():
    log = b"step,$\\frac{$,_hidden,nans,huge\n0,1,1,nan,-1.7e308\n1e308,2,1,-inf,1.7e308\n"
    curves = read_curves({"log.csv": log}).curves
    assert opened(drawing.draw(charts(curves, curves), "baseline")).size == (1024, 660)


def test_a_picture_is_made_small_and_a_damaged_one_is_refused():
    noise = io.BytesIO()
    Image.effect_noise((1500, 1200), 80).save(noise, "PNG", compress_level=0)
    sent = images.for_a_model(read_picture("a.png", noise.getvalue()))
    assert (len(sent) <= MAX_BYTES, opened(sent).width) == (True, 1024)
    for content, pixel in [
        (trainings.png(colour=(0, 0, 0, 0), mode="RGBA"), (255, 255, 255)),
        (trainings.png(colour=32768, mode="I;16"), (128, 128, 128)),
    ]:
        assert opened(images.for_a_model(read_picture("a.png", content))).getpixel((0, 0)) == pixel
    for content in (PICTURE[:60], trainings.png((7000, 7000), 0, "1"), b"<svg"):
        with pytest.raises(images.Unreadable):
            images.for_a_model(read_picture("a.png", content))


def test_an_svg_shows_the_images_in_it_and_no_file_that_it_links_to(tmp_path):
    (tmp_path / "held_out.png").write_bytes(PICTURE)
    inside = read_picture("a.png", trainings.png(colour="blue")).url
    parts = (
        f'<image width="1" height="1" href="{inside}"/>'
        f'<image x="1" width="1" height="1" href="{tmp_path}/held_out.png"/>'
    )
    drawn = opened(images.for_a_model(read_picture("a.svg", SVG.format(parts).encode())))
    assert [drawn.getpixel((x, 256)) for x in (256, 768)] == [(0, 0, 255), (255, 255, 255)]


class TestRealPrograms:
    pytestmark = [pytest.mark.needs_sandbox, *WITH_REAL_PROGRAMS]

    @pytest.mark.parametrize("program", ["claude_code", "codex"])
    def test_the_program_passes_a_picture_on_to_its_model(self, program, home):
        with service(in_turn(call("show"), FINISH)) as server:
            sign_in(program, home, server.url)
            assert converse({"model": program}) == "Done."
        (picture,) = pictures_in(server.requests[-1])
        assert opened(picture).getpixel((0, 0))[:3] == (255, 0, 0)
        assert "A red field." in server.requests[-1].results[0]
