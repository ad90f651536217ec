"""Every category of PyTorch's ops against eager PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import torch
from aten_cases import CATEGORIES
from case_tables import MESH, as_list, assert_same, declare, evaluate, flatten, inputs_of, name_of

import meshfuse as mf
from meshfuse.torch import aten


def to_tensor(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def to_array(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.numpy()


class Cases(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, inputs):
        return [as_list(case(*given)) for case, given in zip(self.cases, inputs, strict=True)]


@pytest.fixture(scope="module")
def results(request):
    """The results of each case of a category, from one program."""
    cases = CATEGORIES[request.param]
    builder = mf.Builder(MESH)
    arrays, values = declare(builder, cases)
    tensors = [list(map(to_tensor, inputs)) for inputs in arrays]
    with aten.recording_lines():
        program = torch.export.export(Cases(cases), (tensors,))
    program = aten.decompose(program)
    lifted = program.graph_signature.inputs_to_lifted_tensor_constants.values()
    constants = [aten.constant(builder, program.constants[name]) for name in lifted]
    outputs = aten.translate(program, builder, constants + flatten(values))
    got = evaluate(builder, outputs, flatten(arrays))
    return dict(zip(cases, program.call_spec.out_spec.unflatten(got), strict=True))


@pytest.mark.parametrize(
    ("results", "case"),
    [
        pytest.param(category, case, id=name_of(case))
        for category, cases in CATEGORIES.items()
        for case in cases
    ],
    indirect=["results"],
    scope="module",
)
def test_equals_eager(results, case):
    wanted = as_list(case(*map(to_tensor, inputs_of(case))))
    assert_same(results[case], list(map(to_array, wanted)))
