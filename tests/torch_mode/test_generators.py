import _thread
import copy
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import get_rng_state, manual_seed, nn, set_rng_state
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler, random_split

from stateless_rng.torch import cpu_generator, cpu_rng, cuda_rng


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def on_cpu(seed, count=1):
    """PyTorch's own successive draws of 20 uniforms."""
    with cpu_rng():
        return list(torch.rand(count, 20, generator=seeded(seed)))


def test_block_starts_from_the_initial_seed_at_offset_zero(gpu):
    torch.manual_seed(42)
    torch.rand(5)
    for _ in range(2):
        with cuda_rng(gpu="H100") as g:
            assert (g.seed, g.offset) == (42, 0)
            assert torch.randn(9).equal(gpu.seeded(42).normal(9))


@pytest.mark.parametrize(
    "seed_with",
    [manual_seed, lambda s: torch.cuda.manual_seed(s), lambda s: torch.cuda.manual_seed_all(s)],
)
@pytest.mark.parametrize("seed", [42, 7, -1])
def test_seeding_again_starts_again(seed_with, seed, stream, gpu):
    for _ in range(2):
        torch.randn(3)
        seed_with(seed)
        assert (stream.seed, stream.offset) == (seed % 2**64, 0)
        assert torch.randn(9).equal(gpu.seeded(seed).normal(9))


def test_seeding_in_a_process_forked_after_cuda_started(stream, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    torch.manual_seed(7)
    assert stream.seed == 7


def test_seed_from_entropy(stream):
    assert torch.seed() == stream.seed == torch.initial_seed()


def test_yielded_generator_is_the_stream(stream, gpu):
    stream.uniform(5), gpu.uniform(5)
    assert torch.randn(9).equal(gpu.normal(9))
    resumed = gpu.seeded(2**63 + 5)
    resumed.generator.offset = 2**60
    stream.set_state(resumed.generator.get_state())
    with torch.random.fork_rng():
        torch.manual_seed(1)
    assert torch.randn(9).equal(resumed.normal(9))


def test_fork_rng_restores_both_streams(stream, gpu):
    assert torch.randn(9).equal(gpu.normal(9))
    with torch.random.fork_rng():
        inside = torch.randn(9)
        with cpu_rng():
            torch.rand(20)
    assert torch.randn(9).equal(inside)
    with cpu_rng():
        assert torch.rand(20).equal(on_cpu(42)[0])


def test_saved_state_resumes_in_another_block_and_is_a_plain_state_outside(tmp_path, gpu):
    torch.manual_seed(42)
    with cuda_rng(gpu="H100"):
        torch.randn(9), gpu.normal(9)
        torch.save(get_rng_state(), tmp_path / "state.pt")
    torch.manual_seed(0)
    with cuda_rng(gpu="H100"):
        set_rng_state(torch.load(tmp_path / "state.pt"))
        assert torch.randn(9).equal(gpu.normal(9))
    set_rng_state(torch.load(tmp_path / "state.pt"))
    assert torch.rand(20).equal(on_cpu(42)[0])


def test_state_is_saved_with_no_caller_above(stream):
    states = queue.Queue()

    def save():
        with cuda_rng(gpu="H100"):
            state = torch.random.default_generator.get_state()
        states.put(state)

    _thread.start_new_thread(save, ())  # Its stack is as shallow as that of a script.
    assert torch.Generator().set_state(states.get(timeout=30)).initial_seed() == 42


def test_state_from_outside_a_block_sets_only_the_cpu_stream(stream):
    torch.randn(9)
    torch.set_rng_state(seeded(5).get_state())
    assert (stream.seed, stream.offset, torch.initial_seed()) == (42, 4, 5)


def test_each_generator_has_its_own_stream(stream, gpu):
    generators = [(seeded(seed), gpu.seeded(seed)) for seed in (1, 1, 2**64 - 1)]
    for _ in range(2):
        for generator, expected in generators:
            assert torch.randn(9, generator=generator).equal(expected.normal(9))
            assert torch.randperm(50, generator=generator).equal(expected.randperm(50))
    assert stream.offset == 0


def test_generator_can_be_seeded_saved_and_copied(stream, gpu):
    generator, expected = seeded(3), gpu.seeded(3)
    first, second = expected.uniform(9), expected.uniform(9)
    torch.rand(9, generator=generator)
    assert torch.rand(9, generator=generator.manual_seed(3)).equal(first)
    state, twin = generator.get_state(), copy.deepcopy(generator)
    assert torch.rand(9, generator=generator).equal(second)
    assert torch.rand(9, generator=generator.set_state(state)).equal(second)
    assert torch.rand(9, generator=twin).equal(second)


@pytest.mark.parametrize("earlier", [0, 1, 31, 32, 100])
@pytest.mark.parametrize("seed", range(4))
def test_a_generators_two_streams_do_not_disturb_each_other(seed, earlier, gpu):
    generator, expected = seeded(seed), gpu.seeded(seed)
    plain = on_cpu(seed, earlier + 81)
    torch.rand(earlier, 20, generator=generator)
    for start in (earlier, earlier + 40):
        with cuda_rng(gpu="H100"):
            assert torch.rand(9, generator=generator).equal(expected.uniform(9))
            with cpu_rng():
                assert torch.rand(40, 20, generator=generator)[-1].equal(plain[start + 39])
    assert torch.rand(20, generator=generator).equal(plain[-1])


def test_cpu_generators(stream):
    generator = cpu_generator(seeded(3))
    assert torch.rand(20, generator=generator).equal(on_cpu(3)[0])
    assert torch.rand(20, generator=generator.manual_seed(4)).equal(on_cpu(4)[0])
    assert torch.rand(20, generator=torch.manual_seed(5)).equal(on_cpu(5)[0])
    assert stream.offset == 0
    with pytest.raises(TypeError, match=r"generator .* got 3"):
        cpu_generator(3)


def test_mark_does_not_pass_to_a_later_generator(stream, gpu):
    for _ in range(20):
        cpu_generator(seeded(0))
        assert torch.rand(9, generator=seeded(1)).equal(gpu.seeded(1).uniform(9))


def test_cpu_rng_is_plain_pytorch(gpu):
    def build():
        return F.dropout(nn.Linear(4, 4).weight, 0.5) + torch.poisson(torch.ones(4))

    torch.manual_seed(42)
    expected = build()
    with cuda_rng(gpu="H100"):
        torch.manual_seed(42)
        assert torch.randn(9).equal(gpu.normal(9))
        with cpu_rng():
            assert build().equal(expected)
        assert torch.randn(9).equal(gpu.normal(9))


def test_code_for_which_pytorch_turns_modes_off_draws_on_the_cpu(stream):
    with torch.utils._python_dispatch._disable_current_modes():
        assert torch.rand(20).equal(on_cpu(42)[0])
    assert stream.offset == 0


def test_blocks_nest(stream, gpu):
    assert torch.randn(9).equal(gpu.normal(9))
    with cuda_rng(gpu="T4") as inner:
        assert F.dropout(torch.ones(8)).equal(gpu.seeded(42).dropout_mask(8, p=0.5) * 2.0)
        with cpu_rng():
            assert torch.rand(20).equal(on_cpu(42)[0])
    assert inner.offset == 4
    assert torch.randn(9).equal(gpu.normal(9))


class Augmented(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, row):
        return F.dropout(row + torch.rand(4) + torch.poisson(torch.ones(4)), 0.5)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"shuffle": True},
        lambda: {"shuffle": True, "generator": seeded(5)},
        lambda: {"sampler": WeightedRandomSampler(range(1, 11), 8)},
        lambda: {"shuffle": True, "num_workers": 2},
        lambda: {"shuffle": True, "num_workers": 1, "persistent_workers": True},
    ],
)
def test_data_loading_stays_on_the_cpu_stream(options, gpu):
    def epochs():
        torch.manual_seed(42)
        loader = DataLoader(random_split(Augmented(), [10, 2])[0], batch_size=4, **options())
        for _ in range(2):
            yield from loader

    expected = list(epochs())
    with cuda_rng(gpu="H100"):
        for batch, plain in zip(epochs(), expected, strict=True):
            assert batch.equal(plain)
            assert torch.randn(9).equal(gpu.normal(9))


def test_dataset_may_open_a_block_of_its_own(gpu):
    class Latents(Dataset):
        def __getitem__(self, seed):
            with cuda_rng(gpu="H100"):
                return torch.randn(9, generator=seeded(seed))

    assert next(iter(DataLoader(Latents(), sampler=[7])))[0].equal(gpu.seeded(7).normal(9))


def test_other_threads_are_not_covered(stream):
    def draw():
        torch.manual_seed(3)
        return torch.rand(20), torch.get_rng_state()

    with ThreadPoolExecutor(1) as pool:
        values, state = pool.submit(draw).result()
    assert values.equal(on_cpu(3)[0])
    assert state.equal(torch.default_generator.get_state())
    assert (stream.seed, stream.offset) == (42, 0)


def test_threads_with_a_block_each_are_independent(gpu):
    together = threading.Barrier(2, timeout=30)

    def draw(seed):
        with cuda_rng(gpu="H100"):
            torch.manual_seed(seed)
            together.wait()
            return torch.stack([torch.randn(9) for _ in range(50)])

    with ThreadPoolExecutor(2) as pool:
        for seed, values in enumerate(pool.map(draw, range(2))):
            expected = gpu.seeded(seed)
            assert values.equal(torch.stack([expected.normal(9) for _ in range(50)]))


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: torch.ones(2) + torch.ones(3)])
def test_pytorch_is_as_it_was_after_an_exception(fail):
    def snapshot():
        hooks = torch.random.default_generator, torch.cuda.manual_seed, torch.cuda.manual_seed_all
        modes = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
        return hooks, modes, torch.get_rng_state().tolist()

    @cuda_rng(gpu="H100")
    def program():
        F.dropout(nn.Linear(3, 3).weight)
        fail()

    torch.manual_seed(42)
    before = snapshot()
    with pytest.raises((ZeroDivisionError, RuntimeError), match=r"division|size"):
        program()
    assert snapshot() == before
    assert torch.rand(20).equal(on_cpu(42)[0])


def test_unknown_gpu_is_refused_before_anything_changes():
    with pytest.raises(ValueError, match="Voodoo"), cuda_rng(gpu="Voodoo"):
        pass
    assert torch.random.default_generator is torch.default_generator
