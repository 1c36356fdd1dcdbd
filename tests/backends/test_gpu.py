import pytest

from tests.backends.models import backend_model
from tests.test_gpu import check_adapter, pytestmark  # noqa: F401


@pytest.mark.parametrize("name", ["fpn", "c4", "fcn"])
def test_an_adapter_agrees_with_the_cpu_and_trains_in_bf16(name):
    check_adapter(backend_model(name))
