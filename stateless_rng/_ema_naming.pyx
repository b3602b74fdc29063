"""Named collections as people pass them: mappings, (name, array) pairs and PyTorch modules."""

import sys
from collections.abc import Iterable, Mapping

from stateless_rng._tensors import is_torch_tensor


def is_module(collection):
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(collection, torch.nn.Module)


cdef dict as_dict(members):
    return members if type(members) is dict else dict(members.items())


cdef bint is_new(item, set seen) except -1:
    cdef Py_ssize_t before = len(seen)
    seen.add(<size_t><void *>item // 16)  # the low bits of an address would all collide
    return len(seen) > before


cdef int add_trainable(module, str prefix, dict named, set seen) except -1:
    """What named_parameters() finds, without the generators that would cost more than an update."""
    for name, parameter in as_dict(module._parameters).items():
        if parameter is not None and is_new(parameter, seen) and parameter.requires_grad:
            named[prefix + name] = parameter
    for name, child in as_dict(module._modules).items():
        if child is not None and is_new(child, seen):
            add_trainable(child, prefix + name + ".", named, seen)
    return 0


def trainable_parameters(module):
    cdef dict named = {}
    plain, kind = sys.modules["torch"].nn.Module, type(module)
    if (kind.named_parameters, kind.named_modules) == (plain.named_parameters, plain.named_modules):
        seen = set()
        is_new(module, seen)
        add_trainable(module, "", named, seen)
        return named
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


cdef dict from_pairs(str argument, pairs):
    cdef dict named = {}
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2 or not isinstance(pair[0], str):
            raise TypeError(
                f"{argument} need names, but one item is a {type(pair).__name__}, not a (name, "
                "array) pair; pass a dict, a module or named_parameters()"
            )
        name, array = pair
        if named.setdefault(name, array) is not array:
            raise ValueError(f"{argument} has two entries named {name!r}")
    return named


def by_name(str argument, collection):
    """A new dict, never empty. A module stands for its trainable parameters."""
    if type(collection) is dict:
        named = (<dict>collection).copy()
    elif is_module(collection):
        named = trainable_parameters(collection)
    elif isinstance(collection, Mapping):
        named = dict(collection.items())
    elif isinstance(collection, Iterable) and not hasattr(collection, "shape"):
        named = from_pairs(argument, collection)
    else:
        raise TypeError(
            f"{argument} must be a dict of names and arrays, (name, array) pairs or a module, "
            f"not a {type(collection).__name__}"
        )
    if not named:
        why = "it has no trainable parameters" if is_module(collection) else "a spent iterator?"
        raise ValueError(f"{argument} is empty ({why})")
    return named


def checked_name(name):
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {name!r}")
    return str.__str__(name)  # a plain str, even from NumPy or an enum


def whole_state(collection):
    """Like by_name, but a module stands for all its parameters and persistent buffers."""
    if not is_module(collection):
        return {checked_name(name): item for name, item in by_name("variables", collection).items()}
    state = collection.state_dict(keep_vars=True)
    named = {name: item for name, item in state.items() if is_torch_tensor(item)}
    named.update(collection.named_parameters())
    return named
