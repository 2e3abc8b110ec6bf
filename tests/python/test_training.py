"""Each way to train in parallel must give the weights of one process that sees every batch."""

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from forks import carried, in_group


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(9, 301), nn.Tanh(), nn.Linear(301, 5)).double()


def train(model, ranks):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in torch.randn(3, 4, 8, 9, generator=torch.Generator().manual_seed(1)).double():
        optimizer.zero_grad()
        model(batch[ranks].flatten(0, 1)).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def assert_as_if_alone(weights):
    torch.testing.assert_close(weights, train(new_model(), [0, 1, 2, 3]), rtol=0, atol=1e-12)


def test_ddp(box):
    def rank_main(rank, size):
        assert_as_if_alone(train(DistributedDataParallel(new_model(), bucket_cap_mb=0.01), [rank]))
        assert carried() > 3

    in_group(box, rank_main, 4)


def test_fsdp2_and_hsdp(box):
    def rank_main(rank, size):
        meshes = [((4,), ("shard",)), ((2, 2), ("replicate", "shard"))]
        # Torch 2.7's HSDP needs a GPU's events, whatever the backend.
        for shape, names in meshes[: 1 if torch.__version__ < "2.8" else 2]:
            mesh, model = init_device_mesh("cpu", shape, mesh_dim_names=names), new_model()
            for module in (model[0], model[2], model):
                fully_shard(module, mesh=mesh)
            shards = train(model, [rank])
            assert all(carried(mesh.get_group(name)) >= 6 for name in names)
            assert_as_if_alone([shard.full_tensor() for shard in shards])

    in_group(box, rank_main, 4)
