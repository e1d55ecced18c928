import pytest

from streamdet.errors import InputError
from streamdet.recordings.classes import sort_classes
from tests.recordings.shapes import spelt


@pytest.fixture
def labelled(read_text):
    """A recording in three stretches of 100 samples with these labels."""
    return lambda *labels: read_text(
        spelt("{x},{y},{z},{label}", "x,y,z,label\n", label=lambda t: labels[int(t / 2)])
    )


def lengths(groups):
    return {name: [*map(len, stretches)] for name, stretches in groups.items()}


def test_rows_marked_faulty_stay_out_of_the_baseline(labelled):
    classes = sort_classes([(None, labelled(0, 1, 0))], [("worn", labelled(0, 1, 1))])
    assert (lengths(classes.normal), lengths(classes.fault)) == ({None: [100, 100]}, {"worn": [200]})
    assert "100 rows labelled '1' were left out" in classes.notes[0]


def test_labels_that_say_nothing_of_health_leave_a_file_whole(labelled):
    classes = sort_classes([(None, labelled("a", "b", "c"))])
    assert lengths(classes.normal) == {None: [300]}
    assert "--normal-label" in classes.notes[0]


def test_chosen_labels_name_modes_and_faults(labelled):
    files = [(None, labelled("idle", "Load", "worn"))]
    classes = sort_classes(files, [], ["IDLE", "load"], ["worn"])
    assert lengths(classes.normal) == {"idle": [100], "load": [100]}
    assert lengths(classes.fault) == {"worn": [100]}
    assert lengths(sort_classes(files, [], [], ["worn"]).normal) == {None: [100, 100]}


def test_wrong_labels_are_refused(labelled):
    files = [(None, labelled("a", "b", "b"))]
    with pytest.raises(InputError, match="no row is labelled 'c': there are 'a', 'b'"):
        sort_classes(files, [], ["c"])
    with pytest.raises(InputError, match="both"):
        sort_classes(files, [], ["a"], ["a"])
    with pytest.raises(InputError, match="no rows are left"):
        sort_classes(files, [], [], ["a", "b"])
