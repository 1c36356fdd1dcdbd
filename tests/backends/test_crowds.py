import pytest

from tests.backends.models import DETECTORS, backend_model
from tests.models.test_crowds import (  # noqa: F401 (it runs here with this file's models)
    test_a_crowd_gives_the_box_head_no_gradient_and_the_proposal_network_less,
)


@pytest.fixture(params=DETECTORS)
def detector(request):
    return backend_model(request.param)
