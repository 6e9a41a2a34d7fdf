from tests.support.models import embedder, make_tiny_model

__all__ = ["embedder", "make_tiny_model"]
