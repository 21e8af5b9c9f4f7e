"""What some work costs. Lines and bytes are counted, so a busy machine changes nothing."""

import sys
import tracemalloc


def lines_of(work):
    count = 0
    before = sys.gettrace()

    def trace(frame, kind, argument):
        nonlocal count
        count += kind == "line"
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
