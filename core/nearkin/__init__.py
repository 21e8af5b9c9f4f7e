"""nearkin: from a log of interactions to recommendations.

`__init__.pyi` lists the public names. Each is imported on first use, which keeps `nearkin --help`
quick.
"""

import lazy_loader

from nearkin.machine import let_idle_threads_sleep

let_idle_threads_sleep()  # before anything loads NumPy, torch or FAISS

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
