"""Lists the names that the installed Arbor offers, and that users may have scripted against."""

import asyncio
import inspect
import os
import sys
import tempfile

from mcp import Client, StdioServerParameters
from typer.main import get_command

import arbor
from arbor import bundled, cli
from arbor.cli import step
from arbor.config import keys


def commands(group, prefix=""):
    """Yield each command, each of its flags, and a name for each of its arguments."""
    for name, command in group.commands.items():
        yield prefix + name
        options = [param for param in command.params if param.param_type_name == "option"]
        for option in options:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{prefix}{name} {flag}"
        for number in range(len(command.params) - len(options)):
            yield f"{prefix}{name} ARGUMENT{number}"


def members(name, value):
    """Yield the name, and then a function's parameters or a class's fields and methods."""
    yield name
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
            default = "" if parameter.default is parameter.empty else "="
            yield f"{name}({place}{parameter.name}{default})"
    elif inspect.isclass(value):
        for member in {**inspect.get_annotations(value), **vars(value)}:
            if not member.startswith(("_", "model_")):
                yield from members(f"{name}.{member}", vars(value).get(member))


async def verbs(folder):
    """Return each MCP tool, and each of its arguments."""
    arguments = ["-m", "arbor", "mcp", "--cwd", folder]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        tools = (await client.list_tools()).tools
    names = []
    for tool in tools:
        names.append(tool.name)
        names += [f"{tool.name} {argument}" for argument in tool.input_schema["properties"]]
    return names


def public_names():
    """Return the names by kind: commands, config keys, config options, Python's and MCP's."""
    with tempfile.TemporaryDirectory() as folder:
        mcp_names = asyncio.run(verbs(folder))
    python_names = []
    for name in arbor.__all__:
        python_names += members(name, getattr(arbor, name))
    names_by_kind = {
        "commands": [
            *commands(get_command(cli.build())),
            *commands(get_command(step.build()), "step "),
        ],
        "keys": [keys.dotted(key) for key in keys.all_keys()],
        "options": [f"{file.parent.name}={file.stem}" for file in bundled.CONF.glob("*/*.yaml")],
        "python": python_names,
        "verbs": mcp_names,
    }
    return {kind: sorted(names) for kind, names in names_by_kind.items()}
