"""The option `freeze`. The suites for CPU and for npu tensors both run these."""

import copy
import gc

import oracle
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import jumar

__all__ = ["TestFreezing"]


def with_statistics(*layers):
    model = nn.Sequential(*layers)
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            for tensor in filter(torch.is_tensor, [norm.running_mean, norm.running_var, norm.weight, norm.bias]):
                nn.init.uniform_(tensor, 0.5, 2)
    return model.eval().requires_grad_(False)


class Both(nn.Module):
    """Another op reads the convolution's result, so its norm must stay."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16)

    def forward(self, x):
        y = self.conv(x)
        return self.norm(y) + y


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base, self.adapter = nn.Linear(64, 64).requires_grad_(False), nn.Linear(64, 64, bias=False)

    def forward(self, x):
        return checkpoint(lambda x: self.base(self.base(self.adapter(x)).tanh()), x, use_reentrant=False)


class RepeatedNorm(Both):
    """A checkpoint reads the convolution's result in backward."""

    def forward(self, x, scale):
        return checkpoint(lambda y: (self.norm(y) * scale).sin(), self.conv(x), use_reentrant=False)


CONVOLUTIONS = {
    "plain": lambda: [nn.Conv2d(16, 32, 3, bias=False), nn.BatchNorm2d(32)],
    "with a bias": lambda: [nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32, affine=False), nn.ReLU()],
    "grouped": lambda: [nn.Conv2d(16, 32, 3, groups=2), nn.BatchNorm2d(32)],
    "transposed": lambda: [nn.ConvTranspose2d(16, 16, 3, 2), nn.BatchNorm2d(16)],
}


def commands(report):
    stages = (stage for stage in report.programs[0].figures["stages"] if stage["stage"] != "load")
    return [command["listing"] for stage in stages for command in stage["commands"]]


class TestFreezing:
    @pytest.mark.parametrize("name", CONVOLUTIONS)
    def test_a_norm_folds_and_no_weight_is_prepared_in_a_call(self, name, device):
        model, x = with_statistics(*CONVOLUTIONS[name]()), torch.randn(2, 16, 9, 9)
        report = oracle.check(model, x, autocast=torch.float16, device=device, freeze=True)
        assert "batch_norm" not in report.programs[0].source
        weight = ",".join(map(str, model[0].weight.shape))
        assert [f"[{weight}]" in listing for listing in commands(report)].count(True) == 1, commands(report)

    def test_a_norm_stays_beside_another_reader_and_in_training(self, device):
        training = with_statistics(*CONVOLUTIONS["plain"]()).train()
        for model in (with_statistics(Both()), training):
            report = oracle.check(model, torch.randn(2, 16, 9, 9), autocast=torch.float16, device=device, freeze=True)
            assert "batch_norm" in report.programs[0].source

    def test_a_norm_stays_in_a_checkpoint(self, device):
        model = RepeatedNorm().eval().requires_grad_(False)
        x, scale = torch.randn(2, 16, 5, 5), torch.randn(16, 1, 1, requires_grad=True)
        oracle.check(model, x, scale, autocast=torch.float16, device=device, freeze=True)

    def test_a_step_that_pytorch_does_not_count_is_seen(self, device):
        class Uncounted(torch.optim.SGD):
            """Like a fused optimizer, it leaves the versions as they are."""

            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight.data.mul_(2)

        model, x = nn.Linear(8, 8).to(device), torch.randn(4, 8).to(device)
        compiled, optimizer = oracle.compiled(model, freeze=True), Uncounted(model.parameters())
        for _ in range(2):
            with torch.no_grad(), torch.autocast(device, torch.float16):
                torch.testing.assert_close(compiled(x), model(x), rtol=1e-2, atol=1e-2)
            optimizer.step()

    def test_the_frozen_part_of_a_trained_model_is_cast_once(self, device):
        def casts(**options):
            report = oracle.check(Adapted(), torch.randn(8, 64), autocast=torch.float16, device=device, **options)
            return sum(listing.partition("->")[0].count("f32[64,64]") for listing in commands(report))

        assert (casts(), casts(freeze=True)) == (2, 1)

    def test_each_module_gets_its_own_weights_and_a_counted_change_is_seen(self, device):
        def run(model, x):
            with torch.autocast(x.device.type, torch.float16):
                return model(x)

        def check(model, own, rows):
            x = torch.randn(rows, 8)
            torch.testing.assert_close(compiled(own, x.to(device)).cpu().float(), model(x), rtol=1e-2, atol=1e-2)

        compiled = oracle.compiled(run, freeze=True)
        with torch.no_grad():
            # The later modules may get the addresses of the earlier ones.
            for rows in (3, 4, 5, 3):
                model = nn.Linear(8, 8)
                own = copy.deepcopy(model).to(device)
                check(model, own, rows)
                for each in (model, own):
                    each.weight.mul_(2)
                check(model, own, rows)
                del own, each
                gc.collect()

    def test_all_sizes_share_one_preparation(self, device):
        model = torch.compile(nn.Linear(8, 8).to(device), backend="jumar", dynamic=True, options={"freeze": True})
        with torch.no_grad(), torch.autocast(device, torch.float16), torch.autograd.profiler.profile() as profile:
            for rows in (3, 4, 5, 3):
                model(torch.randn(rows, 8).to(device))
        names = [event.name.split()[-1] for event in profile.function_events if event.name.startswith("jumar::graph")]
        assert (names.count("prepare"), names.count("forward"), len(jumar.reports())) == (1, 4, 3)
