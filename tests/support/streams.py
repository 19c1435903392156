"""Turns a whole reply into the server-sent events of its format, with each text in two pieces."""

import json


def events(format, body):
    if format == "chat":
        lines = [f"data: {json.dumps(chunk)}" for chunk in _chat_chunks(body)]
        lines.append("data: [DONE]")
    else:
        make_events = _anthropic_events if format == "anthropic" else _responses_events
        lines = []
        for kind, data in make_events(body):
            lines.append(f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}")
    return [f"{line}\n\n".encode() for line in lines]


def _halves(text):
    middle = len(text) // 2
    return [text[:middle], text[middle:]]


def _chat_chunks(body):
    choice = body["choices"][0]
    frame = {key: body[key] for key in ("id", "model", "created")}
    frame["object"] = "chat.completion.chunk"
    for delta in _chat_deltas(choice["message"]):
        yield frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield frame | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield frame | {"choices": [], "usage": body["usage"]}


def _chat_deltas(message):
    other_fields = dict(message)
    text = other_fields.pop("content", None) or ""
    calls = other_fields.pop("tool_calls", None) or []
    details = other_fields.pop("reasoning_details", None) or []
    yield other_fields | {"content": ""}
    for detail in details:
        pieces = [detail]
        if "text" in detail:
            pieces = [detail | {"text": half} for half in _halves(detail["text"])]
        for piece in pieces:
            yield {"content": "", "reasoning_details": [piece]}
    for half in _halves(text):
        if half:
            yield {"content": half}
    for index, call in enumerate(calls):
        empty_function = call["function"] | {"arguments": ""}
        yield {"tool_calls": [call | {"index": index, "function": empty_function}]}
        for half in _halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}


def _anthropic_events(body):
    usage = body["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield "message_start", {"message": body | opening}
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
        else:
            empty = {key: "" for key in block if key != "type"}
        yield "content_block_start", {"index": index, "content_block": block | empty}
        for delta in _anthropic_deltas(block):
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": usage}
    yield "message_stop", {}


def _anthropic_deltas(block):
    kind = block["type"]
    if kind == "tool_use":
        for half in _halves(json.dumps(block["input"])):
            yield {"type": "input_json_delta", "partial_json": half}
        return
    for half in _halves(block[kind]):
        yield {"type": f"{kind}_delta", kind: half}
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}


def _responses_events(body):
    opening = {"status": "in_progress", "output": [], "usage": None}
    yield "response.created", {"response": body | opening}
    empty_fields = {"function_call": {"arguments": ""}, "message": {"content": []}}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty_item = item | empty_fields.get(item["type"], {})
        yield "response.output_item.added", {"output_index": index, "item": empty_item}
        if "arguments" in item:
            for half in _halves(item["arguments"]):
                yield "response.function_call_arguments.delta", place | {"delta": half}
        if "content" in item:
            for half in _halves(item["content"][0]["text"]):
                yield "response.output_text.delta", place | {"content_index": 0, "delta": half}
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield f"response.{body['status']}", {"response": body}
