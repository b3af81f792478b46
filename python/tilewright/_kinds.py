"""The kinds of tensor that the kernels take as they are."""

import torch

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
