"""Each native operator against PyTorch's, with NaN, infinities, ties, odd strides and broadcasting."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from hotloop.capture.cpu.lowering import RULES
from unit.capture import defences
from unit.capture.harness import always, assert_replayed

ROWS, COLUMNS = 7, 19  # no vector's width divides these
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 1e-40, 100.0, -100.0, 1e-5]


def differentiated(function):
    def with_gradients(x, y):
        x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
        result = function(x, y)
        weights = torch.full_like(result, 0.5)
        gradients = torch.autograd.grad(result, (x, y), weights, allow_unused=True)
        return result.detach(), [each + 0 for each in gradients if each is not None]

    return with_gradients


def without_nan(y):
    """For the gradient of ELU at NaN, PyTorch's vector code and its scalar code disagree."""
    return torch.where(y.isnan(), 0, y)


def choices(y):
    """One valid column for each row."""
    return (y > 0).expand(ROWS, COLUMNS)[:, 1:].sum(1, keepdim=True)


def pictures(x):
    return torch.stack([x, x * 0.5, -x, x + 1, x - 1, x * 2]).view(2, 3, ROWS, COLUMNS)


def filters(y, *shape):
    """Special values would meet the padding's zeros, which some of PyTorch's kernels skip."""
    values = torch.where(y.abs() < 9, y, 1).expand(ROWS, COLUMNS).flatten()
    return values[: math.prod(shape)].view(shape) / 8


def convolved(size, **options):
    def layer(x, y):
        x = torch.where(x.abs() < 9, x, 1).expand(ROWS, COLUMNS)
        return F.conv2d(pictures(x), filters(y, 4, 3, *size), filters(y, 4), **options).tanh()

    return differentiated(layer)


def pooled(*options, **more):
    return differentiated(lambda x, y: F.max_pool2d(pictures(x.expand(ROWS, COLUMNS)), *options, **more))


CASES = {
    "convolution": convolved((3, 3)),
    "strided convolution": convolved((2, 5), stride=(2, 3), padding=(1, 2)),
    "dilated convolution": convolved((3, 2), dilation=2, padding=1),
    "index_add": lambda x, y: x[0].index_add(0, choices(y)[:, 0], x[:, 1], alpha=0.5),
    "ceil": lambda x, y: x.ceil(),
    "pooling": pooled(2),
    "overlapping pooling": pooled((3, 2), (2, 1), dilation=(1, 2)),
    "arithmetic": lambda x, y: [x + y, x.sub(y, alpha=2), x * y, x / y, -x, 2 - x, x.abs(), x.reciprocal(), x.floor()],
    "roots": lambda x, y: [x.sqrt(), x.rsqrt(), x.sign(), x.sgn(), *(x**n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2))],
    "elementary": lambda x, y: [x.exp(), x.log(), x.tanh(), x.sigmoid(), x.log1p(), x.expm1()],
    "float64": lambda x, y: [x.double().exp(), x.double().log(), 0.9 ** x.double(), x.double() * y],
    "bounds": lambda x, y: [x.clamp(-1, 1), x.clamp(y, y + 1), x.clamp_min(0), x.clamp_max(0), x.clamp(max=y)],
    "extremes of two": lambda x, y: [torch.maximum(x, y), torch.minimum(x, y)],
    "three operands": lambda x, y: [x.addcmul(x, y, value=2), x.addcdiv(x, y), x.lerp(y, 0.3), x.lerp(y, 0.8)],
    "comparisons": lambda x, y: [x == y, x != y, x < y, x <= 0, x > y, x >= 1, x.isnan(), (x > 0).long() < 0.5],
    "logic": lambda x, y: [
        (x > 0) & (y > 0), (x > 0) | (y > 0), ~(x > 0), x.logical_and(y), x.logical_or(y), x.logical_xor(y),
        x.logical_not(),
    ],
    "choices": lambda x, y: [torch.where(x > 0, x, y), x.masked_fill(y > 0, -1e8), torch.where(x > y, 1.0, x)],
    "integers": lambda x, y: [choices(y) * 3 - 1, -choices(y), choices(y) % 1, choices(y) / 2, choices(y).int() + x],
    "conversions": lambda x, y: [x.bool(), (x > 0).byte().float(), torch.where(x.abs() < 9, x, 0).long(), x.double()],
    "constants": lambda x, y: [
        torch.zeros(3), torch.ones(2), torch.full((2,), 7), torch.zeros_like(x), torch.ones_like(x), x.new_zeros(2),
        x.new_ones(2), x.new_full((2,), 3), torch.full_like(x, math.inf), torch.empty(2).fill_(2),
        torch.empty_like(x).zero_(), x.new_empty(COLUMNS).copy_(y[0]), torch.empty_strided((2,), (1,)).zero_(),
        x.new_empty_strided((2,), (1,)).zero_(),
    ],
    "in place": lambda x, y: [x.clone().add_(y), x.clone().clamp_(0, 1), x.clone().relu_(), x.clone()[:, 1::2].mul_(2)],
    "lists": lambda x, y: [*torch._foreach_add([x, y], [y, y], alpha=2), *torch._foreach_norm([x, y])],
    "sums": lambda x, y: [x.sum(), x.sum(0), x.sum(-1, keepdim=True), x.mean(), x.mean(0), (x * y).norm(dim=1)],
    "spreads": lambda x, y: [x.std(), x.var(0), x.std(1, correction=0, keepdim=True), x[:1].var(0)],
    "truths": lambda x, y: [(x > 0).all(1), (x > 2).any(0), (x > 0)._is_all_true(), (x > 0)._is_any_true()],
    "extremes": lambda x, y: [x.max(), x.min(), *x.max(1), *x.min(0, keepdim=True), x.amax(0), x.amin((0, 1))],
    "positions": lambda x, y: [x.argmax(1), x.argmin(0), x[:1].argmax(), x.argmax(-1, keepdim=True)],
    "joins": lambda x, y: [torch.cat([x, x * y], 1), torch.cat([x, y]), torch.stack([x, x * y], -1)],
    "picks": lambda x, y: [
        x.gather(1, choices(y)), x.index_select(1, choices(y)[:, 0]), x.T[choices(y)[:, 0] - COLUMNS],
        x[choices(y).clamp(max=ROWS - 1), choices(y)], F.one_hot(choices(y), COLUMNS),
    ],
    "places": lambda x, y: [x.scatter(1, choices(y), 5.0), x.scatter_add(1, choices(y), x[:, :1])],
    "products": lambda x, y: [x @ x.T, x.T @ x, x @ y[0], y[:1] @ x.T, x[:, :1] @ y[:1], F.linear(x, x, x[:, 0])],
    "batches": lambda x, y: [x.expand(2, -1, -1) @ x.T.expand(2, -1, -1), x[:, :ROWS].baddbmm(x[None], x.T[None])],
    "layer norm": differentiated(lambda x, y: F.layer_norm(x, [COLUMNS], y[0], y[0] * 2)),
    "relu": differentiated(lambda x, y: x.relu() + F.leaky_relu(y, 0.1)),
    "squashes": differentiated(lambda x, y: x.tanh() + y.sigmoid()),
    "smooth activations": differentiated(lambda x, y: F.silu(x) + F.elu(without_nan(y), 0.5)),
    "softplus": differentiated(lambda x, y: F.softplus(x, beta=2) + F.elu(without_nan(y), inplace=True)),
    "softmax": differentiated(lambda x, y: x.softmax(1) * y),
    "log softmax": differentiated(lambda x, y: x.log_softmax(0) * y),
    "logsumexp": differentiated(lambda x, y: x.logsumexp(1)),
    "slices": differentiated(lambda x, y: x[:, 2:-3].sum(1) + x[:, -1]),
    "mse": differentiated(lambda x, y: F.mse_loss(x, y.expand_as(x))),
    "smooth l1": differentiated(lambda x, y: F.smooth_l1_loss(x, y.expand_as(x), beta=0.5, reduction="none")),
    "huber": differentiated(lambda x, y: F.huber_loss(x, y.expand_as(x), delta=0.7, reduction="sum")),
    "draws": lambda x, y: torch.multinomial((x > 0) + 0.1, 1),
}  # fmt: skip

LAYOUTS = {
    "contiguous": lambda make: (make(ROWS, COLUMNS), make(ROWS, COLUMNS)),
    "strided and broadcast": lambda make: (make(2 * COLUMNS, ROWS + 1)[::2, 1:].T, make(1, COLUMNS)),
}


def ordinary(*shape):
    return torch.randn(shape)


def tied(*shape):
    return torch.randint(-2, 3, shape) / 2


def special(*shape):
    values = torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), shape)]
    return torch.where(torch.rand(shape) < 0.1, values, torch.randn(shape))


@pytest.fixture(autouse=True)
def no_first_check(monkeypatch):
    """A wrong replay would otherwise fall back, and these tests should show how it is wrong."""
    defences.no_first_check(monkeypatch)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_pytorchs_results(name, layout):
    plain, captured = CASES[name], always(CASES[name])
    for seed, make in enumerate([ordinary] * 3 + [tied] + [special] * 4):
        torch.manual_seed(seed)
        x, y = LAYOUTS[layout](make)
        with torch.random.fork_rng():
            expected = plain(x, y)
        torch.testing.assert_close(captured(x, y), expected, rtol=1e-4, atol=2e-5, equal_nan=True)
    assert_replayed([captured.report()])
    if layout == "contiguous":
        assert set(captured.report().variants[0].left_to_pytorch) <= {"exponential_"}


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_the_cases_cover_every_rule():
    class Names(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.add(func.overloadpacket.__name__.removeprefix("_foreach_").removesuffix("_"))
            return func(*args, **(kwargs or {}))

    seen = set()
    with Names():
        for case in CASES.values():
            case(*LAYOUTS["contiguous"](ordinary))
    assert RULES.keys() - seen == set()


@pytest.mark.parametrize(("name", "lowest", "highest"), [("exp", -104, 89), ("tanh", -12, 12), ("log", -103, 88)])
def test_an_elementary_function_is_within_three_units_in_the_last_place(name, lowest, highest):
    x = torch.linspace(lowest, highest, 200_001)
    x = x.exp() if name == "log" else x
    function = getattr(torch, name)
    captured = always(lambda x: function(x))
    actual, expected = [captured(x) for _ in range(3)][-1], function(x.double()).float()
    assert (actual.view(torch.int32) - expected.view(torch.int32)).abs().max() <= 3
    assert_replayed([captured.report()])


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, index: x.gather(1, index[:, None]),
        lambda x, index: x[index],
        lambda x, index: x.index_select(0, index),
        lambda x, index: x.scatter(1, index[:, None], 1.0),
        lambda x, index: x.gather(1, index[:, None]) is None,
    ],
)
@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_an_index_out_of_range_raises_pytorchs_kind_of_error(pick, bad):
    captured, x = always(pick), torch.randn(3, 3)
    for _ in range(3):
        captured(x, torch.tensor([0, 1, 2]))
    assert_replayed([captured.report()])
    with pytest.raises((IndexError, RuntimeError)) as plain:
        pick(x, torch.tensor([0, bad, 2]))
    with pytest.raises(plain.type, match="out of bounds"):
        captured(x, torch.tensor([0, bad, 2]))
