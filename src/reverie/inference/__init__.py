"""Download, convert and run the embedding model and the cross-encoder. `loader` is the entry point."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.inference import download, encoders, loader, model_cache, onnx_export, tokenizer
else:
    __getattr__ = make_lazy_getattr(__name__)
