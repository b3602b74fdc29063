import pytest
from hypothesis import HealthCheck, settings

import stateless_rng as sr
from stateless_rng import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(params=_core.supported_instruction_sets())
def isa(request):
    """Runs the test once on each instruction set that this CPU has."""
    before = sr.instruction_set()
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(before)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    sr.set_num_threads(None)
