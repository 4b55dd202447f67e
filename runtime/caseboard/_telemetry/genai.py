"""Steps named `model:<name>` and `tool:<name>`, as spans in the GenAI conventions.

It is all read from the step's record, so the packages that make such steps need no tracing code.
"""

from contextlib import suppress

import msgspec
from msgspec import Raw, Struct
from opentelemetry.trace import Span, StatusCode


class _ModelCall(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False
    finish_reason: str | None = None
    error: str | None = None
    scores: list[float] | None = None  # what embeddings were compared for


class _ToolCall(Struct):
    status: str = "ok"


def naming(step: str) -> tuple[str, dict[str, str]]:
    """A step's span name, and what is known of it before it runs."""
    match step.partition(":"):
        case "model", ":", model:
            return f"chat {model}", {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",  # the API that is spoken, whoever serves it
                "gen_ai.request.model": model,
            }
        case "tool", ":", tool:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
            return f"execute_tool {tool}", attributes
    return f"step {step}", {}


def describe(span: Span, step: str, result: Raw) -> None:
    """Counts and outcomes only: prompts, replies and arguments stay out of traces."""
    with suppress(msgspec.ValidationError):  # a user's step of such a name may hold anything
        match step.partition(":"):
            case "model", ":", model:
                _describe_model(span, model, msgspec.json.decode(result, type=_ModelCall))
            case "tool", ":", _:
                if (status := msgspec.json.decode(result, type=_ToolCall).status) != "ok":
                    span.set_attribute("error.type", status)
                    span.set_status(StatusCode.ERROR)


def _describe_model(span: Span, model: str, call: _ModelCall) -> None:
    if call.scores is not None:
        span.update_name(f"embeddings {model}")
        span.set_attribute("gen_ai.operation.name", "embeddings")
    if call.finish_reason:
        span.set_attribute("gen_ai.response.finish_reasons", [call.finish_reason])
    if call.error:
        span.set_attribute("error.type", "ModelError")
        span.set_status(StatusCode.ERROR, call.error)
    elif not call.estimated:
        span.set_attribute("gen_ai.usage.input_tokens", call.input_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", call.output_tokens)
        span.set_attribute("gen_ai.usage.cache_read.input_tokens", call.cached_tokens)
