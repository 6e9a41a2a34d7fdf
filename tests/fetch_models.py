"""Fetch the models before the tests start, so that no test needs the network. Without a model, its tests skip."""

from reverie import Settings
from reverie.inference import loader

loader.load_embedder_if_available(Settings())
loader.load_cross_encoder_if_available(Settings())
