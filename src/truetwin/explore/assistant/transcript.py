"""A conversation's messages, in pydantic-ai's JSON, one a line."""

from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.core.storage.sealed import whole_lines
from truetwin.errors import AssistantError

_MESSAGE: TypeAdapter[ModelMessage] = TypeAdapter(ModelMessage)
_MOST_BYTES = 256 * storage.MIB


class Transcript:
    """Each message is on the disk before anything follows from it. Pictures are not kept."""

    def __init__(self, file: Path) -> None:
        self.file, self.messages, self._size = file, list[ModelMessage](), 0
        if not file.exists():
            return
        for number, line in enumerate(
            whole_lines(storage.read_bytes(file, _MOST_BYTES, AssistantError)), 1
        ):
            try:
                self.messages.append(_MESSAGE.validate_json(line))
            except ValidationError as error:
                raise AssistantError(
                    f"{file} is damaged at line {number}. Delete that line and the rest, or pass"
                    " --force to start over."
                ) from error
            self._size += len(line)

    @property
    def responses(self) -> list[ModelResponse]:
        """The language model's turns."""
        return [own for own in self.messages if isinstance(own, ModelResponse)]

    @property
    def tokens(self) -> int:
        """Sent and received, as the server counted them."""
        return sum(own.usage.total_tokens for own in self.responses)

    def append(self, message: ModelMessage) -> None:
        """Add a message, and confirm it."""
        stored = message
        if isinstance(message, ModelRequest):
            words = [
                own
                for own in message.parts
                if not isinstance(own, UserPromptPart) or isinstance(own.content, str)
            ]
            stored = replace(message, parts=words)
        line = _MESSAGE.dump_json(stored) + b"\n"
        disk.write_from(self.file, self._size, line)
        self._size += len(line)
        self.messages.append(message)
