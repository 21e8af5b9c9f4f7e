"""What the graph networks share: message passing, sampling, losses and the training loop.

Only `method` may be imported before a fit: the other modules import torch.
"""
