import pytest
import torch

from tests.gpu.device import OnDevice


@pytest.fixture
def cuda(request):
    """Models that are built in the test go to the GPU."""
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    folder = request.path.parent
    if any(item.path.parent != folder for item in request.session.items):
        pytest.skip("DeepSpeed serves one kind of device in a process: run `pytest tests/gpu`")
    with OnDevice("cuda:0").installed():
        yield
