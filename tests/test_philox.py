"""The BitGenerator. Rows that cite a report restate its fault as the right result."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits, load_cases, sha256

import stateless_rng as sr
from stateless_rng import Philox4x32

# Random123's known answers: counter, key, output.
KNOWN_ANSWERS = [
    ("00000000 " * 4, "00000000 " * 2, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]
M0, M1 = 0xD2511F53, 0xCD9E8D57
clones = pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])


def joined(words):
    return int("".join(reversed(words.split())), 16)


@pytest.mark.parametrize(("counter", "key", "output"), KNOWN_ANSWERS)
def test_known_answers(counter, key, output, isa):
    subsequence, block = divmod(joined(counter), 2**64)
    words = Philox4x32(joined(key), subsequence, 4 * block).random_raw(4)
    assert " ".join(f"{word:08x}" for word in words) == output


CURAND = {
    "curand": lambda rng: rng.integers(2**32, size=4096, dtype=np.uint32),
    "curand_normal": lambda rng: rng.standard_normal(4096, np.float32),
    "curand_normal_double": lambda rng: rng.standard_normal(4096),
}


@pytest.mark.parametrize("case", [c for c in load_cases("model") if c["op"] in CURAND])
def test_curands_sequential_streams(case, isa):
    source = Philox4x32(case["seed"], case["subsequence"], case["offset"])
    assert sha256(CURAND[case["op"]](sr.random.default_rng(source))) == case["sha256"]


def source_that_starts_with(words):
    """Philox is a permutation, so running its rounds backwards finds the counter. The key is 0."""
    x, y, z, w = words
    for round_ in reversed(range(10)):
        old_z, old_x = (low * pow(m, -1, 2**32) % 2**32 for low, m in ((y, M1), (w, M0)))
        y = x ^ (old_z * M1 >> 32) ^ (round_ * 0x9E3779B9 % 2**32)
        w = z ^ (old_x * M0 >> 32) ^ (round_ * 0xBB67AE85 % 2**32)
        x, z = old_x, old_z
    return Philox4x32(0, z | w << 32, 4 * (x | y << 32))


def test_the_largest_normals_and_the_extreme_words(isa):  # pyopencl#318
    largest = {}
    for words in itertools.product([0, 2**32 - 1], repeat=4):
        assert source_that_starts_with(words).random_raw(4).tolist() == list(words)
        for dtype in ("float32", "float64"):
            normals = sr.random.default_rng(source_that_starts_with(words)).standard_normal(
                2, dtype
            )
            assert np.isfinite(normals).all()
            largest[dtype] = max(largest.get(dtype, 0), *np.abs(normals))
    found = largest["float32"], np.float16(largest["float32"]), largest["float64"]
    assert [f"{float(value):.4f}" for value in found] == ["6.7637", "6.7656", "8.6522"]


def test_wide_values_join_words_low_first():
    words = Philox4x32(3, offset=1).random_raw(2000)
    wide = words[0::2] | words[1::2] << np.uint64(32)
    base = [np.random.Generator(Philox4x32(3, offset=1)) for _ in range(2)]
    assert_same_bits(base[0].integers(2**64, size=1000, dtype=np.uint64), wide)
    assert_same_bits(base[1].random(1000), (wide >> np.uint64(11)) * 2.0**-53)


@given(st.sampled_from([0, 2**34, 2**66, 2**130]), st.integers(0, 700), st.integers(0, 700))
def test_advancing_equals_drawing_across_every_carry(edge, before, drawn):  # numpy#20080
    stream = Philox4x32(1).advance(edge - before).random_raw(drawn + 9)
    assert_same_bits(
        Philox4x32(1).advance(edge).advance(drawn - before).random_raw(9), stream[drawn:]
    )
    bulk = sr.random.default_rng(Philox4x32(1).advance(edge - before)).bytes(4 * stream.size)
    assert bulk == stream.astype("<u4").tobytes()


def test_the_block_carries_into_the_subsequence():
    assert_same_bits(Philox4x32(1, 5, 2**66 - 1).random_raw(5)[1:], Philox4x32(1, 6).random_raw(4))


def test_jumping_adds_to_the_subsequence():
    source = Philox4x32(1, 2**64 - 1)
    source.random_raw(3)
    assert source.jumped(3).state == Philox4x32(1, 2, 3).state
    assert source.state == Philox4x32(1, 2**64 - 1, 3).state


def test_seeds():
    sequence = np.random.SeedSequence([1, 2])
    key = int(sequence.generate_state(1, np.uint64)[0])
    assert Philox4x32(sequence).state == Philox4x32([1, 2]).state == Philox4x32(key).state
    assert Philox4x32(np.int8(-1)).state == Philox4x32(2**64 - 1).state
    assert Philox4x32().state != Philox4x32().state


@clones
@pytest.mark.parametrize(
    "wrap", [np.random.Generator, np.random.RandomState, sr.random.default_rng]
)
def test_copies_in_the_middle_of_a_block(wrap, clone):  # numpy#22012
    rng = wrap(Philox4x32(5))
    rng.bytes(4), rng.standard_normal()
    other = clone(rng)
    assert type(other) is type(rng)
    assert_same_bits(other.standard_normal(9), rng.standard_normal(9))


@clones
def test_copies_spawn_the_same_children(clone):  # numpy#26234
    source = Philox4x32(5)
    first, other = source.spawn(2), clone(source)
    children = [child.state for child in source.spawn(2)]
    assert [child.state for child in other.spawn(2)] == children
    assert first[0].state not in children


def test_neighbouring_subsequences_spawn_different_children():
    assert Philox4x32(5).spawn(1)[0].state != Philox4x32(5, 1).spawn(1)[0].state


def test_threads_spawn_different_children():  # numpy#32063
    source = Philox4x32(5)
    with ThreadPoolExecutor(4) as pool:
        families = pool.map(lambda _: [source.spawn(1)[0] for _ in range(500)], range(4))
    assert len({child.state["state"]["key"] for family in families for child in family}) == 2000


@pytest.mark.parametrize(
    "use",
    [
        lambda source: source.random_raw(3),
        lambda source: source.state,
        lambda source: source.advance(1),
        lambda source: source.spawn(1),
        lambda source: pickle.dumps(source),
        lambda source: np.random.Generator(source).random(),
        lambda source: sr.random.Generator(source).random(),
        lambda _: sr.random.Generator.__new__(sr.random.Generator).standard_normal(3),
    ],
)
def test_an_object_that_was_never_initialised(use):  # numpy#25023
    source = Philox4x32.__new__(Philox4x32)
    with pytest.raises(ValueError, match="seed"):
        source.__init__(2**64)
    with pytest.raises((AttributeError, TypeError, ValueError)):
        use(source)


def test_a_failed_second_init_changes_nothing():
    source = Philox4x32(1)
    with pytest.raises(ValueError, match="offset"):
        source.__init__(2, offset=-1)
    assert_same_bits(source.random_raw(4), Philox4x32(1).random_raw(4))


GOOD = Philox4x32(9).state


@pytest.mark.parametrize(
    ("state", "named"),
    [
        (3, "dict"),
        (np.random.PCG64(0).state, "PCG64"),
        ({"bit_generator": "Philox4x32"}, "'state'"),
        (GOOD | {"state": GOOD["state"] | {"key": -1}}, "key.*-1"),
        (GOOD | {"state": GOOD["state"] | {"offset": 2**66}}, f"offset.*{2**66}"),
        (GOOD | {"state": GOOD["state"] | {"subsequence": 0.5}}, "subsequence.*0.5"),
        (GOOD | {"spare_float64": "x"}, "spare_float64.*'x'"),
    ],
)
def test_a_bad_state_changes_nothing(state, named):
    source = Philox4x32(1, 2, 3)
    with pytest.raises((TypeError, ValueError), match=named):
        source.state = state
    assert source.state == Philox4x32(1, 2, 3).state
