"""The protocol of docs/protocol.md: its one codec, and clients that send to a daemon and listen to it."""

from streamdet.common.addresses import INGEST, PUBLISH
from streamdet.wire.codec import Message, MessageError, decode, encode, stream_of
from streamdet.wire.events import (
    Ack,
    AlarmEvent,
    DecisionEvent,
    Event,
    SamplesEvent,
    StateEvent,
    decode_event,
    encode_event,
)
from streamdet.wire.keys import Keys
from streamdet.wire.sender import DeliveryError, Sender
from streamdet.wire.subscriber import Subscriber

__all__ = [
    "INGEST",
    "PUBLISH",
    "Ack",
    "AlarmEvent",
    "DecisionEvent",
    "DeliveryError",
    "Event",
    "Keys",
    "Message",
    "MessageError",
    "SamplesEvent",
    "Sender",
    "StateEvent",
    "Subscriber",
    "decode",
    "decode_event",
    "encode",
    "encode_event",
    "stream_of",
]
