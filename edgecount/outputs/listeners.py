"""Opens the outputs that follow a run as it goes. Each is imported only if it is asked for."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from edgecount.options import RunOptions
from edgecount.outputs.messages import Callback, JsonLines, Message, is_total
from edgecount.outputs.output import Background, Output
from edgecount.types import Alarm

if TYPE_CHECKING:
    from edgecount.outputs.page import Page

BACKLOG = 1000
PATIENCE_S = 5.0


def open_listeners(
    options: RunOptions, on_message: Callable[[Message], None] | None, alarm: Alarm, stack: ExitStack
) -> tuple["Page | None", list[Output[Message]]]:
    page = None
    listeners: list[Output[Message]] = []

    def add(name: str, output: Output[Message]) -> None:
        background = Background(output, name, alarm, BACKLOG, patience_s=PATIENCE_S, is_passing=is_total)
        listeners.append(stack.enter_context(closing(background)))

    if options.serve:
        from edgecount.outputs.page import Page

        page = stack.enter_context(closing(Page(options.serve, options.token)))
    if options.mqtt:
        from edgecount.outputs.mqtt import Mqtt

        add("MQTT", Mqtt(options.mqtt, alarm))
    if options.jsonl:
        add("The JSON Lines output", JsonLines(options.jsonl))
    if on_message:
        add("The callback", Callback(on_message))
    return page, listeners
