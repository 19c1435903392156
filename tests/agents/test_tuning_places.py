"""Ranges are read, found in files, and written there with no other byte changed."""

import json
from random import Random
from types import SimpleNamespace

import pytest

from arbor.agents.executors.tune_tool import tune_tool
from arbor.agents.tuning.ranges import meaning, parse_ranges
from arbor.agents.tuning.space import Space
from arbor.errors import UsageError


def space_in(folder, name, content, *params):
    (folder / name).write_bytes(content)
    files = SimpleNamespace(resolve_for_writing=folder.joinpath)
    return Space(parse_ranges([f"{name}:{param}" for param in params]), files), files


# In each text, the value to be found is marked with «».
@pytest.mark.parametrize(
    ("name", "text", "param"),
    [
        ("a.py", "max_lr = 1\nlr = «0.10»  # lr = 2\nlr_2 = 3\nif lr == 4: f(lr=lr)\n", "lr"),
        ("a.py", "# lr = 1\r\nclass A:\r\n\tlr: float | None = «1e-3»\r\n", "lr"),
        ("a.py", 'p = {"lr": «-.5», "b": 2}', "lr"),
        ("a.py", 'add("--lr", type=float,\n    default=«1_000.»)\nadd("-b", default=2)', "--lr"),
        ("a.py", 'lr = p.get("lr", «3»)', "lr"),
        ("a.py", "nn.Dropout(«0.5»)", "Dropout"),
        ("a.py", "y = x * «0.5» + 1", "x *"),
        ("a.py", "lr = 1\nlr *= «0.9»", "lr *"),
        ("a.py", "def f(lr=1): ...\nf(lr=«2»)", "2:lr"),
        ("a.py", "clip = «None»", "clip"),
        ("a.py", "f(\n    x, y, lr=«1», decay=2,\n)", "lr"),
        ("a.go", "rate := «5» // why", "rate"),
        ("a.sh", "train --rate «5» -v", "--rate"),
        ("a.yaml", "base: &b «1»\nother: *b\n", "base"),
        ("a.c", "#define RATE «0.5»f\n// RATE 2\n", "RATE"),
        ("a.rs", "const RATE: f64 = «0.5»_f64;", "RATE"),
        ("a.go", "rate := «5»", "rate"),
        ("a.R", "rate <- «5»L", "rate"),
        ("a.sh", "train --rate «5» --seed 1", "--rate"),
        ("a.toml", "[a]\nrate = 1\n[b]\nrate = «2» # why\n[c]\nrate = 3\n", "b.rate"),
        ("a.ipynb", r'{"source": "b = 1\nrate = «2»\n"}', "rate"),
        ("a.yaml", "\ufeff# é\r\na: {rate: «1»}   # why\r\nrate: 2\r\n", "a.rate"),
        ("a.yaml", "cmd: train --rate «1»\n", "1:--rate"),
        ("a.json", '{\n\t"a": [1, «2»]}', "a.1"),
    ],
)
def test_only_the_named_value_changes(tmp_path, name, text, param):
    before, _, rest = text.partition("«")
    old, _, after = rest.partition("»")
    original = (before + old + after).encode()
    space, files = space_in(tmp_path, name, original, f"{param}=float(0,9)")
    assert space.present == (old,)
    space.write(["7.25"], files)
    assert (tmp_path / name).read_bytes() == f"{before}7.25{after}".encode()
    space.write(space.present, files)
    assert (tmp_path / name).read_bytes() == original


def test_choices_are_spelled_as_their_file_needs_and_other_encodings_survive(tmp_path):
    source = b"# \xe9\nf(act='relu', bias=True, weight=None, layer=nn.ReLU)\n"
    params = [
        "act=choice(relu,gelu)",
        "bias=choice(true,false)",
        'weight=choice(None,"a, b")',
        "layer=choice(nn.ReLU,nn.GELU)",
    ]
    space, files = space_in(tmp_path, "a.py", source, *params)
    space.write([wanted.choices[1] for wanted in space.ranges], files)
    wanted = b"# \xe9\nf(act='gelu', bias=False, weight=\"a, b\", layer=nn.GELU)\n"
    assert (tmp_path / "a.py").read_bytes() == wanted

    params = ["a=choice(x,no)", "b=choice(1,None)", "c=log(1e-6,1)"]
    space, files = space_in(tmp_path, "a.yaml", b"a: x\nb: 1\nc: 1\n", *params)
    space.write(["no", "None", "1e-5"], files)
    assert (tmp_path / "a.yaml").read_text() == 'a: "no"\nb: null\nc: 1.0e-05\n'


@pytest.mark.parametrize(
    ("name", "text", "params", "words"),
    [
        ("a.py", "a = 1\na = 2", ["a=int(1,3)"], "on lines 1, 2. Say which, as in a.py:1:a"),
        ("a.py", "f(a=1) + g(a=2)", ["a=int(1,3)"], "several values"),
        ("a.py", "a = 0x10\na = 1.2.3\na = b", ["a=int(1,3)"], "no number follows"),
        ("a.py", "lo, hi = 0.1, 0.9", ["hi=float(0,1)"], "a line of its own"),
        ("a.py", "size = 4 * 1024", ["size=int(1,9)"], "worked out from 4"),
        ("a.py", "share = 1/3", ["share=float(0,1)"], "worked out from 1"),
        ("a.py", "half = 9 // 2", ["half=int(1,9)"], "worked out from 9"),
        ("a.yaml", "base: &b 1\nother: *b", ["other=int(1,3)"], "is an alias of base"),
        ("a.yaml", "a: &a {x: 1}\nb: *a", ["b.x=int(1,3)"], "is an alias of a.x"),
        ("a.py", "f(a=1)", ["a=int(1,3)", "f(a=int(1,3)"], "named twice"),
        ("a.py", "random_state = 1", ["random_state=int(1,99)"], "is a seed"),
        ("a.yaml", "seed: 1", ["seed=int(1,99)"], "is a seed"),
        ("a.yaml", "a: [1]", ["a=int(1,3)"], "is a list or a block. Name a single value"),
        ("a.yaml", "a: 1", ["b=int(1,3)"], "has no key b. Name a single value"),
        ("a.py", "a = 1", ["a=1..3"], "Write FILE:NAME=RANGE"),
        ("a.py", "a = 1", ["a=int(3,1)"], "the lower one first"),
        ("a.py", "a = 1", ["a=float(0,1e999)"], "must lie within"),
        ("a.py", "a = 1", ["a=int(0.5,2)"], "whole numbers"),
        ("a.py", "a = 1", ["a=log(0,2)"], "above 0"),
        ("a.py", "a = 1", ["a=choice(1,1.0)"], "two or more choices"),
        ("a.py", "a = 1", ["a=choice(1,f(2))"], "two or more choices"),
        ("a.py", "a = 1", [], "1 to 12"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(tmp_path, name, text, params, words):
    with pytest.raises(UsageError) as refusal:
        space_in(tmp_path, name, text.encode(), *params)
    assert words in str(refusal.value)


@pytest.mark.parametrize("text", ["float(-1,1)", "float(0.9991,0.99999)", "log(1e-9,1e4)"])
def test_a_drawn_number_is_short_and_stays_in_its_range(text):
    (wanted,) = parse_ranges([f"a.py:a={text}"])
    random = Random(0)
    drawn = [wanted.low, wanted.high]
    drawn += [random.uniform(wanted.low, wanted.high) for _ in range(200)]
    values = [wanted.value_at(number) for number in drawn]
    assert all(wanted.low <= meaning(value) <= wanted.high for value in values)
    assert max(map(len, values)) <= 8
    assert len(set(values)) > 100


def test_the_tool_takes_little_of_a_prompt():
    assert len(json.dumps(tune_tool(None).spec)) < 700
