"""The loop: ask the language model, run its tools, and keep every word."""

from pydantic_ai.messages import (
    BinaryContent,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolReturnPart,
    UserPromptPart,
)

from truetwin.core.progress import Progress
from truetwin.explore.assistant.manuals import manual
from truetwin.explore.assistant.provider import Provider
from truetwin.explore.assistant.toolbox import Toolbox
from truetwin.explore.assistant.transcript import Transcript
from truetwin.explore.assistant.world_tools import WorldTools

_IDLE_TURNS = 3
_GO_ON = "The run is not over, and nobody reads your words. Call a tool, or give_up."
_CUT_SHORT = "The run was interrupted. This call may have run wholly, in part or not at all."
_RESUMED = "The run was stopped and now goes on. Your Python variables are gone."


def converse(
    provider: Provider,
    toolbox: Toolbox,
    world: WorldTools,
    transcript: Transcript,
    progress: Progress,
) -> str:
    """Play until all is won, or return why it is not. It goes on from the transcript's end."""
    options, idle = provider.options, 0
    opening = _opening(world, transcript)
    while (ending := world.ending) is None:
        turns = len(transcript.responses)
        if turns >= options.max_turns:
            return f"it reached the limit of {options.max_turns:,} turns (--max-turns)"
        if transcript.tokens >= options.max_tokens:
            return f"it reached the limit of {options.max_tokens:,} tokens (--max-tokens)"
        if idle == _IDLE_TURNS:
            return f"it called no tool in {idle} turns"
        if opening:
            transcript.append(ModelRequest(opening))
            opening = []
        progress(f"{world.bench.task.name}: turn {turns + 1}", turns / options.max_turns)
        transcript.append(response := provider.ask(transcript.messages, toolbox))
        idle = 0 if response.tool_calls else idle + 1
        transcript.append(ModelRequest(_results(response, toolbox) or [UserPromptPart(_GO_ON)]))
    return ending


def _opening(world: WorldTools, transcript: Transcript) -> list[ModelRequestPart]:
    if not transcript.messages:
        first = f"{world.observe()}\n\nSkills:\n{world.list_skills()}"
        return [SystemPromptPart(manual("world")), UserPromptPart(first)]
    # A call without a result is not repeated, since its steps may have been taken.
    last = transcript.messages[-1]
    unanswered = last.tool_calls if isinstance(last, ModelResponse) else []
    return [
        *(
            ToolReturnPart(own.tool_name, _CUT_SHORT, own.tool_call_id, outcome="interrupted")
            for own in unanswered
        ),
        UserPromptPart(f"{_RESUMED}\n{world.observe()}"),
    ]


def _results(response: ModelResponse, toolbox: Toolbox) -> list[ModelRequestPart]:
    results, pictures = list[ModelRequestPart](), list[ModelRequestPart]()
    for call in response.tool_calls:
        reply = toolbox.call(call.tool_name, call.args)
        result = ToolReturnPart(call.tool_name, reply.text, call.tool_call_id)
        result.outcome = "failed" if reply.failed else "success"
        results.append(result)
        if reply.png:  # Not every API takes a picture in a tool's result.
            pictures.append(UserPromptPart([BinaryContent(reply.png, media_type="image/png")]))
    return [*results, *pictures]
