"""Serve a toolbox over MCP's stdio transport."""

import asyncio
import base64
import itertools
from concurrent.futures import Executor
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from truetwin.explore.assistant.toolbox import Toolbox

_HEARTBEAT_S = 5.0


async def serve(toolbox: Toolbox, instructions: str, thread: Executor) -> None:
    """Answer until the client hangs up. Tools run one at a time, on `thread`."""

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=own.name, description=own.description, input_schema=own.schema)
                for own in toolbox.tools.values()
            ]
        )

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        work = asyncio.wrap_future(thread.submit(toolbox.call, call.name, call.arguments))
        try:
            for beat in itertools.count(1):  # Clients wait longer for a tool that shows life.
                if (await asyncio.wait([work], timeout=_HEARTBEAT_S))[0]:
                    break
                await context.session.report_progress(beat * _HEARTBEAT_S)
        finally:
            work.cancel()  # A call that was withdrawn before its turn must not act later.
        reply = work.result()
        content: list[types.ContentBlock] = [types.TextContent(text=reply.text)]
        if reply.png:
            data = base64.b64encode(reply.png).decode()
            content.append(types.ImageContent(data=data, mime_type="image/png"))
        return types.CallToolResult(content=content, is_error=reply.failed)

    server = Server(
        "truetwin",
        version=version("truetwin"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
