from tests.training.conftest import corpus, data, messages

__all__ = ["corpus", "data", "messages"]
