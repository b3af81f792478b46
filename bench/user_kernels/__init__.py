"""The suites of kernels such as users write. Triton runs the same kernels over the same configurations."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor

from bench import peers
from bench.case import OPERATOR, Call, Case, Contender, Result, SkipError, tensors_of
from bench.context import Context
from bench.user_kernels import attention, gemms, rows
from bench.user_kernels.problem import Inputs, Problem

Problems = dict[str, Callable[[Inputs], Problem]]

FORWARD_ATTENTION = attention.FORWARD
OTHERS = attention.PROBLEMS | gemms.PROBLEMS | rows.PROBLEMS


def cases(problems: Problems, group: str, context: Context) -> Iterator[Case]:
    for label, pose in problems.items():
        if context.wants(label, group):
            make = Inputs(context.random(label), context.device.type == "cuda")
            yield _case(context, label, group, pose(make), make)


def _case(context: Context, label: str, group: str, problem: Problem, make: Inputs) -> Case:
    exact = (x.float() if x.dtype == make.dtype else x for x in problem.inputs)
    expected = tuple(result.double() for result in tensors_of(problem.formula(*exact)))
    outputs = tuple(result.new_empty(result.shape, dtype=make.dtype) for result in expected)
    contenders = []
    for *tile, warps, stages in problem.configurations:
        launch = problem.launch(*tile)
        arguments = (
            problem.kernel,
            launch.grid,
            (*problem.inputs, *launch.tables),
            outputs,
            launch.integers,
            warps,
            stages,
        )
        variant = "/".join(map(str, (*tile, warps, stages)))
        contenders.append(Contender(OPERATOR, partial(context.bridge.user_kernel, *arguments), variant))
        if make.on_gpu:
            contenders.append(Contender("Triton", partial(_in_triton, *arguments), variant))
    if problem.library:
        contenders.append(Contender("PyTorch", partial(_bound, problem.library, problem), "library"))
    if not make.on_gpu:
        contenders.append(Contender("PyTorch", partial(_bound, problem.formula, problem), "formula"))
        contenders.append(Contender("Inductor", lambda: _bound(peers.compiled(problem.formula), problem)))
    return Case(label, group, contenders, expected, sum(x.nbytes for x in (*problem.inputs, *outputs)))


def _bound(function: Callable[..., Result], problem: Problem) -> Call:
    return partial(function, *problem.inputs)


def _in_triton(
    name: str,
    grid: tuple[int, ...],
    inputs: tuple[Tensor, ...],
    outputs: tuple[Tensor, ...],
    integers: tuple[int, ...],
    warps: int,
    stages: int,
) -> Call:
    from triton.runtime.errors import OutOfResources

    from bench.user_kernels import in_triton

    def call() -> Result:
        getattr(in_triton, name)[grid](*inputs, *outputs, *integers, num_warps=warps, num_stages=stages)
        return outputs

    try:
        call()
    except OutOfResources as error:
        raise SkipError(str(error)) from error
    return call
