"""Write the logs in this folder with the real libraries, against a scripted server on loopback.

    pip install anthropic openai-agents langchain-openai 'pydantic-ai-slim[openai]' opentelemetry-sdk \
        opentelemetry-exporter-otlp-proto-common opentelemetry-instrumentation-openai
    python write.py
    pip install opentelemetry-instrumentation-openai==0.47.3 opentelemetry-sdk==1.37.0 'openai<2' 'wrapt<2'
    python write.py flat  # That release has an attribute for each field of a message.

Each file holds the same conversation. `versions.txt` names the releases that wrote them.
"""

import asyncio
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
SYSTEM, REQUEST, ANSWER = "You work for a shop.", "Refund the broken lamp in ticket T-7.", "The lamp is refunded."
TICKET = json.dumps({"ticket_id": "T-7", "order_id": "A-17", "price": 40.5, "body": "My lamp came in two pieces."})
CALLS = [("get_ticket", {"ticket_id": "T-7"}), ("refund_order", {"order_id": "A-17", "amount": 40.5})]
USAGE = {"input_tokens": 1, "output_tokens": 1}


def get_ticket(ticket_id: str) -> str:
    """Read a support ticket."""
    return TICKET


def refund_order(order_id: str, amount: float) -> str:
    """Pay money back."""
    return "refunded"


FUNCTIONS = {function.__name__: function for function in (get_ticket, refund_order)}
SCHEMAS = {
    name: {
        "type": "object",
        "properties": {key: {"type": "string" if isinstance(arguments[key], str) else "number"} for key in arguments},
        "required": list(arguments),
    }
    for name, arguments in CALLS
}


def reply(path, body):
    step = sum(f'"call_{n}"' in json.dumps(body) for n in range(len(CALLS)))
    name, arguments = CALLS[step] if step < len(CALLS) else (None, None)
    base, call_id = {"id": f"reply_{step}", "model": "scripted"}, f"call_{step}"
    function = {"name": name, "arguments": json.dumps(arguments)}
    if path.endswith("/messages"):
        thought = {"type": "thinking", "thinking": "Next step.", "signature": "c2ln"}
        use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        content = [thought, use if name else {"type": "text", "text": ANSWER}]
        return base | {"type": "message", "role": "assistant", "content": content, "usage": USAGE}
    if path.endswith("/responses"):
        text = {"type": "output_text", "text": ANSWER, "annotations": []}
        said = {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": [text]}
        call = {"type": "function_call", "id": f"fc_{step}", "call_id": call_id, **function}
        output = [{"type": "reasoning", "id": f"rs_{step}", "summary": []}, call if name else said]
        return base | {"object": "response", "created_at": 1, "status": "completed", "output": output}
    calls = [{"id": call_id, "type": "function", "function": function}]
    message = {"role": "assistant", **({"content": None, "tool_calls": calls} if name else {"content": ANSWER})}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if name else "stop"}
    return base | {"object": "chat.completion", "created": 1, "choices": [choice]}


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply(self.path, body)).encode())

    def log_message(self, *_):
        pass


def save(name, *rows):
    (HERE / name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def with_anthropic():
    from anthropic import Anthropic

    tools = [{"name": name, "description": FUNCTIONS[name].__doc__, "input_schema": SCHEMAS[name]} for name in SCHEMAS]
    messages, rows = [{"role": "user", "content": REQUEST}], []
    for _ in range(3):
        request = {"model": "scripted", "max_tokens": 99, "system": SYSTEM, "tools": tools, "messages": list(messages)}
        response = Anthropic().messages.create(**request).model_dump()
        rows.append({"request": request, "response": response})
        messages.append({"role": "assistant", "content": response["content"]})
        if (use := response["content"][-1])["type"] == "tool_use":
            result = {
                "type": "tool_result",
                "tool_use_id": use["id"],
                "content": FUNCTIONS[use["name"]](**use["input"]),
            }
            messages.append({"role": "user", "content": [result]})
    save("anthropic.jsonl", request | {"messages": messages})
    save("anthropic-calls.jsonl", *rows)


def with_responses():
    from openai import OpenAI

    tools = [{"type": "function", "name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
    items, rows = [{"role": "user", "content": REQUEST}], []
    for _ in range(3):
        request = {"model": "scripted", "instructions": SYSTEM, "tools": tools, "input": list(items)}
        response = OpenAI().responses.create(**request).to_dict()
        rows.append({"request": request, "response": response})
        items += response["output"]
        if (call := items[-1])["type"] == "function_call":
            output = FUNCTIONS[call["name"]](**json.loads(call["arguments"]))
            items.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})
    save("responses-calls.jsonl", *rows)


def with_agents_sdk():
    from agents import Agent, Runner, SQLiteSession, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    agent = Agent("shop", instructions=SYSTEM, model="scripted", tools=list(map(function_tool, FUNCTIONS.values())))

    async def run():
        session = SQLiteSession("one")
        result = await Runner.run(agent, REQUEST, session=session)
        save("agents-sdk.jsonl", result.to_input_list())
        save("agents-sdk-session.jsonl", *await session.get_items())

    asyncio.run(run())


def with_langchain():
    from langchain_core.load import dumpd
    from langchain_core.messages import HumanMessage, SystemMessage, messages_to_dict
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    def run(**options):
        tools = {name: tool(function) for name, function in FUNCTIONS.items()}
        model = ChatOpenAI(model="scripted", **options).bind_tools(list(tools.values()))
        messages = [SystemMessage(SYSTEM), HumanMessage(REQUEST)]
        for _ in range(3):
            messages.append(model.invoke(messages))
            messages += [tools[call["name"]].invoke(call) for call in messages[-1].tool_calls]
        return messages

    messages = run()
    save("langchain-dict.jsonl", {"history": messages_to_dict(messages)})
    save("langchain-dumpd.jsonl", dumpd({"messages": messages}))
    save("langchain-model-dump.jsonl", {"values": {"messages": [m.model_dump() for m in run(use_responses_api=True)]}})


def tracing():
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(resource=Resource({"service.name": "shop"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def with_pydantic_ai_spans():
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from pydantic_ai import Agent, InstrumentationSettings

    provider, exporter = tracing()
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    Agent("openai-chat:scripted", instructions=SYSTEM, tools=list(FUNCTIONS.values())).run_sync(REQUEST)
    save("otel-otlp.jsonl", MessageToDict(encode_spans(exporter.get_finished_spans())))


def with_openai_spans(name):
    from openai import OpenAI
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    provider, exporter = tracing()
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": REQUEST}]
    for _ in range(3):
        response = OpenAI().chat.completions.create(model="scripted", messages=messages, tools=tools)
        messages.append(response.choices[0].message.to_dict())
        for call in response.choices[0].message.tool_calls or []:
            output = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
    # This is what ConsoleSpanExporter writes.
    text = "".join(span.to_json() + "\n" for span in exporter.get_finished_spans())
    (HERE / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_BASE_URL=url, OPENAI_API_KEY="-", ANTHROPIC_API_KEY="-")
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", TRACELOOP_TELEMETRY="false")
    if sys.argv[1:] == ["flat"]:
        sys.exit(with_openai_spans("otel-flat.json"))
    with_anthropic()
    with_responses()
    with_agents_sdk()
    with_langchain()
    with_pydantic_ai_spans()
    with_openai_spans("otel-console.json")
    names = "anthropic openai openai-agents langchain-core pydantic-ai-slim opentelemetry-instrumentation-openai"
    (HERE / "versions.txt").write_text("".join(f"{name} {version(name)}\n" for name in names.split()), encoding="utf-8")
