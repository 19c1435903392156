"""A whole reply as the server-sent events of its format, with each text in two pieces."""

import json


def events(format, body):
    if format == "chat":
        return [f"data: {json.dumps(event)}\n\n".encode() for event in _chat(body)] + [
            b"data: [DONE]\n\n"
        ]
    made = _anthropic(body) if format == "anthropic" else _responses(body)
    return [
        f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n".encode()
        for kind, data in made
    ]


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(body):
    choice, frame = body["choices"][0], {key: body[key] for key in ("id", "model", "created")}
    message = dict(choice["message"])
    text, calls, details = (
        message.pop(key, None) for key in ("content", "tool_calls", "reasoning_details")
    )
    deltas = [message | {"content": ""}]
    for detail in details or []:
        pieces = [{"text": half} for half in _halves(detail["text"])] if "text" in detail else [{}]
        deltas += [{"content": "", "reasoning_details": [detail | piece]} for piece in pieces]
    deltas += [{"content": half} for half in _halves(text or "") if half]
    for index, call in enumerate(calls or []):
        deltas.append(
            {
                "tool_calls": [
                    call | {"index": index, "function": call["function"] | {"arguments": ""}}
                ]
            }
        )
        for half in _halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    frame["object"] = "chat.completion.chunk"
    for delta in deltas:
        yield frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield frame | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield frame | {"choices": [], "usage": body["usage"]}


def _anthropic(body):
    usage = body["usage"]
    yield (
        "message_start",
        {
            "message": body
            | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        },
    )
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": it}
                for it in _halves(json.dumps(block["input"]))
            ]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [
                {"type": f"{block['type']}_delta", block["type"]: it}
                for it in _halves(block[block["type"]])
            ]
            deltas += (
                [{"type": "signature_delta", "signature": block["signature"]}]
                if "signature" in block
                else []
            )
        yield "content_block_start", {"index": index, "content_block": block | empty}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield (
        "message_delta",
        {"delta": {"stop_reason": body["stop_reason"], "stop_sequence": None}, "usage": usage},
    )
    yield "message_stop", {}


def _responses(body):
    yield (
        "response.created",
        {"response": body | {"status": "in_progress", "output": [], "usage": None}},
    )
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"function_call": {"arguments": ""}, "message": {"content": []}}.get(
            item["type"], {}
        )
        yield "response.output_item.added", {"output_index": index, "item": item | empty}
        for half in _halves(item["arguments"]) if "arguments" in item else []:
            yield "response.function_call_arguments.delta", place | {"delta": half}
        for half in _halves(item["content"][0]["text"]) if "content" in item else []:
            yield "response.output_text.delta", place | {"content_index": 0, "delta": half}
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield f"response.{body['status']}", {"response": body}
