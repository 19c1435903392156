"""A minimal ReAct agent: the model searches and reads until it answers or runs out of steps."""

import json
from pathlib import Path
from typing import Any

from llm import Message, Model
from web import Web, WebError

PROMPT = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")


def tool(name: str, description: str, argument: str) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": schema},
    }


TOOLS = [
    tool("search", "Search the web.", "query"),
    tool("visit", "Read a web page as text.", "url"),
]


def answer(question: str, model: Model, web: Web, params: dict[str, Any]) -> str:
    messages: list[Message] = [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": question},
    ]
    for _ in range(params["max_steps"]):
        reply = model.chat(messages, tools=TOOLS)
        if not reply.get("tool_calls"):
            return str(reply.get("content", ""))
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = act(call["function"], web, params)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    if not params["last_word"]:
        return ""
    messages.append({"role": "user", "content": "No steps are left. Give your best answer now."})
    return str(model.chat(messages, tools=TOOLS, tool_choice="none").get("content", ""))


def act(call: dict[str, str], web: Web, params: dict[str, Any]) -> str:
    try:
        match call["name"], json.loads(call["arguments"]):
            case "search", {"query": str(query)}:
                hits = web.search(query, params["results"])
                entries = [f"{hit.title}\n{hit.url}\n{hit.snippet}" for hit in hits]
                return "\n\n".join(entries) or "No results."
            case "visit", {"url": str(url)}:
                return web.visit(url)[: params["page_chars"]] or "The page has no text."
            case _:
                return "Error: the tools are search(query) and visit(url)."
    except (WebError, json.JSONDecodeError) as error:
        return f"Error: {error}"
