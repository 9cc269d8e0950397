import pytest
import torch

from tests.gpu.device import OnDevice


@pytest.fixture
def cuda(request):
    """Put the models that a test builds on the GPU, or skip the test if that is not possible."""
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    folder = request.path.parent
    if any(item.path.parent != folder for item in request.session.items):
        pytest.skip("DeepSpeed supports one kind of device per process: run `pytest tests/gpu`")
    with OnDevice("cuda:0").installed():
        yield
