"""The loop that checks every entry, and then updates them all in one kernel call."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint64_t, uintptr_t

from stateless_rng cimport _core
from stateless_rng._ema_blocks cimport CACHE_LINE
from stateless_rng._ema_shadows cimport (
    Shadow,
    first_shadows,
    sr_ema,
    sr_ema_entry,
    sr_ema_shadow_bytes,
)

import numpy as np

from stateless_rng._ema_given import look_up_again, require_all_given, source_of
from stateless_rng._ema_naming import by_name, checked_name

cdef enum:
    ELEMENTS_PER_NANOSECOND = 8


cdef bint reads_a_shadow(const sr_ema_entry *entries, size_t count) except -1:
    """Whether one entry averages the average of another, which makes their order matter."""
    cdef uintptr_t lowest = <uintptr_t>-1, highest = 0
    cdef size_t i
    cdef list suspects = [], edges = []
    for i in range(count):
        lowest = min(lowest, <uintptr_t>entries[i].shadow)
        highest = max(highest, <uintptr_t>entries[i].shadow + sr_ema_shadow_bytes(&entries[i]))
    for i in range(count):
        if lowest <= <uintptr_t>entries[i].values < highest:
            suspects.append(<uintptr_t>entries[i].values)
    if not suspects:
        return False
    for i in range(count):
        edges.append(<uintptr_t>entries[i].shadow)
        edges.append(<uintptr_t>entries[i].shadow + sr_ema_shadow_bytes(&entries[i]))
    # Shadows never overlap, so an address is in one if an odd number of edges lie up to it.
    return (np.searchsorted(np.sort(edges), suspects, "right") % 2).any()


cdef int run(const sr_ema_entry *entries, size_t entry_count, uint64_t size) except -1:
    cdef sr_ema job = sr_ema(entries, entry_count, size)
    if size <= _core.SR_WORK_WITH_GIL:
        _core.run_now(_core.kernels().ema, &job)
        return 0
    cdef uint64_t work = size // ELEMENTS_PER_NANOSECOND
    cdef int threads = _core.threads_for(work)
    _core.sr_count_tasks(work, &threads)
    if threads > 1 and reads_a_shadow(entries, entry_count):
        threads = 1
    # One task for each thread leaves no pause in which a signal could find half an update.
    job.share = (size // threads // CACHE_LINE + 1) * CACHE_LINE
    return _core.run_tasks(_core.kernels().ema, &job, threads, threads)


cdef int update(
    dict shadows, dict named, list sources, bint are_values, double rate, bint debias
) except -1:
    """Nothing changes until every entry has passed. `sources` has one item, or one for each."""
    cdef Shadow shadow
    cdef Py_ssize_t i
    cdef uint64_t size = 0
    cdef list targets = [], keep_alive = []
    cdef dict unseen = {}
    cdef sr_ema_entry *entries = <sr_ema_entry *>PyMem_Malloc(len(named) * sizeof(sr_ema_entry))
    if entries == NULL:
        raise MemoryError
    try:
        for name, given in named.items():
            shadow = shadows.get(name)
            if shadow is None:
                unseen[name] = given
            elif shadow.is_value != are_values:
                raise ValueError(f"{name!r} cannot name both a variable and a value")
            else:
                shadow.describe(given, &entries[len(targets)], keep_alive)
                targets.append(shadow)
        if unseen:
            # A debiased average equals its first value. Starting there hides the zero from other
            # threads, one of which may also have been first to add the shadow.
            for shadow in first_shadows(unseen, are_values, are_values and not (debias and rate)):
                shadows.setdefault(shadow.name, shadow)
            named = {checked_name(name): given for name, given in named.items()}
            return update(shadows, named, sources, are_values, rate, debias)

        for i, given in enumerate(named.values()):
            shadow = targets[i]
            shadow.bind(given, sources[i if len(sources) > 1 else 0])
            entries[i].rate = shadow.debiased(rate) if debias else rate
            entries[i].start = size
            size += entries[i].count
        return run(entries, len(targets), size)
    finally:
        PyMem_Free(entries)


def update_variables(dict shadows, variables, double rate):
    if variables is None:
        require_all_given(shadows)
        named, sources = look_up_again(shadows)
    else:
        named, sources = by_name("variables", variables), [source_of(variables)]
    update(shadows, named, sources, False, rate, False)


def update_values(dict shadows, values, double rate, bint debias):
    update(shadows, by_name("values", values), [None], True, rate, debias)
