"""The copy of a stream's samples that is published for recorders."""

from collections.abc import Iterator

from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message, Samples
from streamdet.wire.events import SamplesEvent, encode_event

# ZeroMQ bounds a subscriber's queue in messages, so small ones bound what a stalled recorder can hold up.
_TAP_BYTES = 2048


def sample_frames(
    stream: Stream, message: Message, samples: Samples, gap: bool, now: float
) -> Iterator[bytes]:
    """The frames that pass the samples of the message just accepted on to recorders."""
    model, intake = stream.model, stream.intake
    names = (model.channels if model.named else None) if model else intake.names or None
    step = max(1, _TAP_BYTES // (samples.shape[1] * samples.itemsize))
    for index in range(0, len(samples), step):
        piece = samples[index : index + step]
        yield encode_event(
            SamplesEvent(
                stream.name,
                stream.position - len(samples) + index,
                gap and index == 0,
                intake.time_of(message, index, now),
                intake.rate,
                names,
                (len(piece), piece.shape[1]),
                piece.dtype.str,
                piece.tobytes(),
            )
        )
