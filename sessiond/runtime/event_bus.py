"""Hands each event to its subscribers, encoded once, without ever waiting for one."""

from collections.abc import Callable
from typing import Literal

from sessiond.protocol import framing
from sessiond.protocol.events import Event

Topic = tuple[Literal["thread", "identity"], str]
Sink = Callable[[Event, bytes], None]


class EventBus:
    """Delivers events to the subscribers of a thread or an identity, within this process."""

    def __init__(self) -> None:
        self._sinks: dict[Topic, list[Sink]] = {}

    def subscribe(self, topic: Topic, sink: Sink) -> None:
        self._sinks.setdefault(topic, []).append(sink)

    def unsubscribe(self, topic: Topic, sink: Sink) -> None:
        if others := [other for other in self._sinks.pop(topic, ()) if other != sink]:
            self._sinks[topic] = others

    def has_subscribers(self, topic: Topic) -> bool:
        return topic in self._sinks

    def publish(self, topic: Topic, event: Event) -> None:
        if sinks := self._sinks.get(topic):
            frame = framing.encode(event.notification())
            for sink in sinks:
                sink(event, frame)
