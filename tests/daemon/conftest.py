import pytest

from tests.daemon.bench import Bench
from tests.daemon.signals import small_model


@pytest.fixture(scope="session")
def model():
    return small_model()


@pytest.fixture(scope="session")
def other_model():
    return small_model(seed=1)


@pytest.fixture
def bench(model, tmp_path):
    made = []
    yield lambda **options: made.append(Bench(model, tmp_path, **options)) or made[-1]
    for one in made:
        one.store.close()


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "model.sdm")
    return tmp_path / "model.sdm"
