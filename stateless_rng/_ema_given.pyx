"""What has been given so far: asking for it again, and finding its shadow."""

from stateless_rng._ema_memory cimport placement
from stateless_rng._ema_shadows cimport Shadow

from stateless_rng._ema_naming import is_module, trainable_parameters


def source_of(collection):
    """What can be asked again for a variable that has been replaced since."""
    return collection if isinstance(collection, dict) or is_module(collection) else None


def look_up_again(dict shadows):
    """The variables by name, as their dicts and modules now hold them; and the source of each."""
    cdef Shadow shadow
    cdef dict named = {}, contents = {}, seen = {}
    cdef list sources = []
    source = None
    for shadow in list(shadows.values()):
        if shadow.is_value or shadow.given is None:
            continue
        if shadow.source is not source:
            source = shadow.source
            if id(source) not in seen:
                seen[id(source)] = contents_of(source)
            contents = seen[id(source)]
        named[shadow.name] = contents.get(shadow.name, shadow.given)
        sources.append(source)
    return named, sources


cdef dict contents_of(source):
    if type(source) is dict:
        return source
    return trainable_parameters(source) if is_module(source) else dict(source or ())


def require_all_given(dict shadows):
    cdef Shadow shadow
    cdef bint any_given = False
    for shadow in list(shadows.values()):
        if not shadow.is_value:
            if shadow.given is None:
                raise ValueError(f"{shadow.label} was loaded but never given; pass the variables")
            any_given = True
    if not any_given:
        raise ValueError("no variable has been given yet; pass the variables")


cdef object last_given(Shadow shadow):
    return shadow.given() if shadow.is_value and shadow.given is not None else shadow.given


cdef class Finder:
    """Finds the shadow of what was last given, or of another view of the same elements.

    It serves until the next update, so that a loop over a model's weights takes linear time.
    """

    cdef list shadows
    cdef dict by_identity, by_placement

    def __cinit__(self, dict shadows not None):
        self.shadows = list(shadows.values())[::-1]  # the first of a weight's names wins
        self.by_identity = {id(last_given(shadow)): shadow for shadow in self.shadows}
        self.by_placement = {}

    def find(self, key):
        cdef Shadow shadow = self.by_identity.get(id(key))
        if shadow is not None and key is not None and key is last_given(shadow):
            return shadow
        where = placement(key)
        if where is None or 0 in key.shape:
            return None
        shadow = self.by_placement.get(where)
        if shadow is None or placement(shadow.given) != where:  # a tensor can move at any time
            self.by_placement = {
                placement(shadow.given): shadow for shadow in self.shadows if not shadow.is_value
            }
        return self.by_placement.get(where)
