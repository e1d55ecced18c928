"""TDMS files, which LabVIEW and NI's loggers write."""

from collections.abc import Iterator

import numpy as np

from streamdet.errors import InputError
from streamdet.recordings.column_names import unit_of
from streamdet.recordings.formats.arrays import slices
from streamdet.recordings.types import OpenRequest, RawBatch, RawTable
from streamdet.signals.names import find, listed


def open_tdms(request: OpenRequest) -> RawTable:
    from nptdms import TdmsFile

    described = TdmsFile.read_metadata(request.path)
    groups = {group.name: [c for c in group.channels() if len(c)] for group in described.groups()}
    group = request.choose_sheet("groups", list(groups), [name for name in groups if groups[name]])
    channels = groups[group]
    if len({channel.properties.get("wf_increment") for channel in channels}) != 1:
        asked = [name for entry in request.options.columns for name in (entry, *entry.split(","))]
        channels = [channel for channel in channels if find(channel.name, list(set(asked))) is not None]
    if len({channel.properties.get("wf_increment") for channel in channels}) != 1:
        names = listed([channel.name for channel in groups[group]])
        raise InputError(
            f"the channels of {group!r} ({names}) share no rate: choose some that do with --columns"
        )
    if uneven := max(map(len, channels)) - min(map(len, channels)):
        request.tally.add("samples after the end of the shortest channel, skipped", uneven)

    def batches() -> Iterator[RawBatch]:
        with TdmsFile.open(request.path) as file:
            yield from slices([[file[group][channel.name] for channel in channels]], request.report)

    waveform = channels[0].properties
    unit = unit_of(str(waveform.get("wf_xunit_string") or "s")) or 0.0  # A spectrum's is no time.
    rate = 1 / step if (step := unit * float(waveform.get("wf_increment", 0))) > 0 else None
    start = None
    if isinstance(began := waveform.get("wf_start_time"), np.datetime64) and began > np.datetime64("1970"):
        since_1970 = (began - np.datetime64("1970", "us")) / np.timedelta64(1, "s")
        start = float(since_1970 + unit * waveform.get("wf_start_offset", 0))
    # A waveform holds only its signal; other groups are tables like any other.
    signal = tuple(range(len(channels))) if rate else None
    units = tuple(str(channel.properties.get("unit_string", "")) for channel in channels)
    return RawTable(tuple(c.name for c in channels), batches(), units, rate, signal, start=start)
