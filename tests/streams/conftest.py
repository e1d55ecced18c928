from tests.daemon.conftest import model, other_model

__all__ = ["model", "other_model"]
