"""Which tokens are real, from the masks that the model and its parts are called with."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

_MARK_REAL = ("attention_mask",)
_MARK_PADDING = ("tgt_key_padding_mask", "src_key_padding_mask", "key_padding_mask")


def real_tokens(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], around: Tensor | None
) -> Tensor | None:
    """[batch, seq], or None without padding. `around` is the answer for the calling module.

    A mask that a module takes but was not given means that it has no padding, since the mask
    around a decoder may be the encoder's. One that has been expanded leaves the answer as it was.
    """
    parameters = inspect.signature(module.forward).parameters
    given = dict(zip(parameters, args, strict=False)) | kwargs
    for name in (*_MARK_REAL, *_MARK_PADDING):
        mask = given.get(name)
        if isinstance(mask, Tensor) and mask.dim() == 2:
            if name in _MARK_PADDING:
                return mask == 0
            # A mask that is added to the logits has 0 at the real tokens, and less at the others.
            return torch.where(mask.min() < 0, mask == 0, mask != 0)
        if mask is None and name in parameters:
            return None
    return around
