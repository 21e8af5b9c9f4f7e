"""What the graph networks share: message passing, sampling, losses and the training loop.

Only `method` may be imported before a fit: the other modules import torch.
"""

import os

# A step allocates dozens of large tables. In huge pages, Linux hands them out several times as
# fast. torch reads this once, at its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
