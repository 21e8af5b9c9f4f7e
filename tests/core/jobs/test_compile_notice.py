import numba

from nearkin.jobs.compile_notice import STAGE, announcing_compiles


def test_the_progress_names_a_compilation_but_not_a_call_of_compiled_code():
    doubled = numba.njit(lambda number: 2 * number)
    first = []
    second = []
    for stages in first, second:
        with announcing_compiles(stages.append):
            doubled(1)
    assert (set(first), second) == ({STAGE}, [])
