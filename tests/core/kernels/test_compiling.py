from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearkin.kernels.compiling import kernel


def test_threads_may_meet_new_dtypes_at_the_same_time(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))  # so that it has to compile

    @kernel
    def first(values):
        return values[0]

    assert first(np.ones(1, np.float32)) == 1
    arrays = [np.full(1, 7, dtype) for dtype in (np.int16, np.int32, np.int64, np.float32)] * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(first, arrays)) == [7] * 16
