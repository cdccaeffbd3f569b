"""opdock inside PyTorch: any operator as a PyTorch operator, and drop-in layers and optimizers."""

from opdock.torch import optim
from opdock.torch._embedding import EmbeddingBag, EmbeddingBagCollection
from opdock.torch._functional import cross_entropy, segment_sum
from opdock.torch._wrap import wrap

# Pickles and messages then have the public names.
for _public in (EmbeddingBag, EmbeddingBagCollection, cross_entropy, segment_sum, wrap):
    _public.__module__ = __name__

__all__ = [
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "cross_entropy",
    "optim",
    "segment_sum",
    "wrap",
]
