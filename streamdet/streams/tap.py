"""The copy of a stream's samples that is published for recorders."""

from collections.abc import Iterator

from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message, Samples
from streamdet.wire.events import SamplesEvent, encode_event

# ZeroMQ bounds a subscriber's queue in messages, so small ones bound what a stalled recorder can hold up.
_TAP_BYTES = 2048


def tapped_samples(
    stream: Stream, message: Message, samples: Samples, gap: bool, now: float
) -> Iterator[bytes]:
    """The encoded events that pass the samples of the message just accepted on to recorders."""
    model, intake = stream.model, stream.intake
    names = (model.channels if model.named else None) if model else intake.names or None
    step = max(1, _TAP_BYTES // (samples.shape[1] * samples.itemsize))
    for index in range(0, len(samples), step):
        piece = samples[index : index + step]
        start, time = stream.position - len(samples) + index, intake.time_of(message, index, now)
        content = (len(piece), piece.shape[1]), piece.dtype.str, piece.tobytes()
        yield encode_event(
            SamplesEvent(stream.name, start, gap and index == 0, time, intake.rate, names, *content)
        )
