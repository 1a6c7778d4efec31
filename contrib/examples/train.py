"""Data-parallel training with PyTorch's own nccl back end. Nothing in it is gpuccl's.

mpirun -np 4 --mca coll gpuccl -x LD_PRELOAD=PREFIX/lib/gpuccl/nccl/libnccl.so.2 \\
    -x MASTER_ADDR=localhost -x MASTER_PORT=29500 python3 train.py
"""

import os
import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> int:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    truth = torch.randn(32, 1)
    layers = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    model = DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    torch.manual_seed(1 + dist.get_rank())

    losses = []
    for _ in range(150):
        inputs = torch.randn(256, 32)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs @ truth)
        losses.append(loss.detach())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    first, last = losses[0].item(), losses[-1].item()
    weights = layers[0].weight.detach().clone()
    dist.all_reduce(weights, dist.ReduceOp.MAX)
    alike = torch.equal(weights, layers[0].weight)
    if dist.get_rank() == 0:
        print(f"The loss fell from {first:.2f} to {last:.2f}. All models are alike: {alike}")
    dist.destroy_process_group()
    return 0 if alike and last < first / 10 else 1


if __name__ == "__main__":
    sys.exit(main())
