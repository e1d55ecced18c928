from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from tests.recordings.shapes import SAMPLES, spelt


def model(*channels, named=True):
    return SimpleNamespace(channels=channels, named=named, rate=None)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (",x,y,z", "{i},{x},{y},{z}"),
        ("Unnamed: 0,seconds_elapsed,x,y,z", "{i},{t},{x},{y},{z}"),
        ("PacketCounter,SampleTimeFine,x,y,z", "{i},{ms}00,{x},{y},{z}"),
        ("year,month,hour,minute,second,dt,x,y,z", "2024,2,10,0,{t},0.02,{x},{y},{z}"),
        ("x,y,z,t", "{x},{y},{z},{t}"),
        ("x,y,z,anomaly,changepoint", "{x},{y},{z},0.0,0.0"),
        ("subject,activityID,x,y,z,is_fault", "7,4,{x},{y},{z},False"),
        ("device_id,x,spare,y,z,comment", "12,{x},,{y},{z},fine"),
        ("", "33,Jogging,4910{ms:05}326000,{x},{y},{z};"),
        ("", "1600,A,{x},{y},{z};"),
        ("", "1600,A,{x},{y},{z},;"),
        ("", "{t:.2f},{x},{y},{z}"),
        ("", "{i},{x},{y},{z},1"),
        ("0,1,2", "{x},{y},{z}"),
        (",0,1,2", "{i},{x},{y},{z}"),
    ],
)
def test_only_the_signal_is_taken_for_channels(read_text, head, row):
    assert_array_equal(read_text(spelt(row, head + "\n")).arrays, [SAMPLES])


@pytest.mark.parametrize(
    "head", ["T,cycle time,state of charge", "n,s,count", "T (°C),activity,fault current"]
)
def test_sensors_with_misleading_names_stay_channels(read_text, head):
    assert read_text(spelt("{x},{y},{z}", head + "\n")).layout.channels == tuple(head.split(","))


@pytest.mark.parametrize(
    ("name", "row"), [("temperature", "{t:.2f}"), ("s (mm)", "{t:.2f}"), ("energy", "17000000{ms:05}")]
)
def test_a_named_column_is_no_clock_just_because_it_rises(read_text, name, row):
    recording = read_text(spelt(row + ",{x}", f"{name},x\n"))
    assert (recording.layout.channels, recording.layout.rate) == ((name, "x"), None)
    assert "give --time" in recording.notes[0]


def test_whole_numbers_under_a_name_like_a_labels_stay_channels(read_text):
    names = ("fault_current", "target", "pump_status", "activity level")
    row = "{amps},{aim},{on},{aim}"
    fields = {
        "amps": lambda t: int(t * 777) % 90,
        "aim": lambda t: 70 + int(t) % 2,
        "on": lambda t: int(t > 3),
    }
    assert read_text(spelt(row, ",".join(names) + "\n", **fields)).layout.channels == names


@pytest.mark.parametrize(
    ("head", "row"),
    [("ATT_FLAG,x", "0,{x}"), ("machine failure,x", "0,{x}"), ("run time,x", "{t},{x}"), ("", "{t},{x}")],
)
def test_numbers_left_out_on_a_guess_are_named_in_a_note(read_text, head, row):
    recording = read_text(spelt(row, head + "\n"))
    assert_array_equal(recording.arrays, [SAMPLES[:, :1]])
    assert f"not taken as channels: {head.split(',')[0] or 'column 1'!r}" in recording.notes[0]


def test_a_column_called_capital_t_is_a_clock_only_if_its_steps_are_even(read_text):
    warming = spelt("{warmth:.3f},{x}", "T,x\n", warmth=lambda t: 60 - 40 * np.exp(-t / 3))
    assert read_text(warming).layout.channels == ("T", "x")
    layout = read_text(spelt("{t:.2f},{x}", "T,x\n")).layout
    assert (layout.channels, layout.rate) == (("x",), 50)


def test_a_transposed_table_is_refused_in_one_line(read_text):
    with pytest.raises(InputError, match="300 channels and only 3 samples"):
        read_text("\n".join(",".join(map(str, channel)) for channel in SAMPLES.T))


def test_a_dead_axis_stays_a_channel(read_text):
    assert read_text(spelt("0.0,{y},0.0", "")).arrays[0].shape == (300, 3)


def test_the_layout_says_what_was_left_out(read_text):
    layout = read_text(spelt("{i},{t},{x},,ok,1", "row,t,x,spare,remark,Class\n")).layout
    assert (layout.time, layout.label) == ("t", "Class")
    assert layout.ignored == (("row", "counter"), ("spare", "empty"), ("remark", "text"))


def test_channels_match_by_name_whatever_the_order_case_or_extras(read_text):
    content = spelt("{z},5.5,{y},{x}", "ACC Z (g),battery, acc-y ,AccX\n")
    assert_array_equal(read_text(content, model("acc_x", "acc_y", "acc_z")).arrays, [SAMPLES])


def test_other_names_or_units_need_the_columns_option(read_text):
    content = spelt("{z},{y},{x}", "z (g),y (g),x (g)\n")
    like = model("x (m/s2)", "y (m/s2)", "z (m/s2)")
    with pytest.raises(InputError, match=r"no column is called 'x \(m/s2\)'.*--columns"):
        read_text(content, like)
    assert_array_equal(read_text(content, like, columns=("x,y,1",)).arrays, [SAMPLES])


def test_without_names_on_either_side_channels_match_by_position(read_text):
    assert_array_equal(read_text(spelt("{x},{y},{z}", ""), model("a", "b", "c")).arrays, [SAMPLES])
    assert_array_equal(read_text(spelt(), model("0", "1", "2", named=False)).arrays, [SAMPLES])
    with pytest.raises(InputError, match="expected 2 channels, found 3"):
        read_text(spelt(), model("0", "1", named=False))


def test_columns_by_range_and_wrong_choices(read_text):
    assert_array_equal(read_text(spelt(), columns=("3-4",)).arrays, [SAMPLES[:, 1:]])
    with pytest.raises(InputError, match="no column 'w'; there are 'time', 'x'"):
        read_text(spelt(), columns=("w",))
    assert read_text(spelt(head="time,x (g),x (g),z\n")).layout.channels == ("x 1 (g)", "x 2 (g)", "z")


def test_interleaved_sensors_are_refused_until_one_is_chosen(read_text):
    content = spelt("{t},acc,{x},{y},{z}\n{t},gyro,1.5,2.5,3.5", "t,sensor,x,y,z\n")
    with pytest.raises(InputError, match="--where 'sensor=acc'"):
        read_text(content)
    assert_array_equal(read_text(content, where=("sensor=ACC",)).arrays, [SAMPLES])


def test_another_subject_is_another_stretch_and_labels_have_one_spelling(read_text):
    recording = read_text(
        spelt("1,{x},{y},{z},1.0", "subject,x,y,z,label\n") + spelt("2,{x},{y},{z}, Worn", "")
    )
    assert [set(piece.labels) for piece in recording.pieces] == [{"1"}, {"worn"}]
