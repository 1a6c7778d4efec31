"""Data-parallel training in PyTorch, with gradients averaged as bfloat16 on its stream.

mpirun -np 4 --mca coll gpuccl python3 train.py
"""

import sys

import gpuccl
import torch
from mpi4py import MPI


def main() -> int:
    comm = MPI.COMM_WORLD
    torch.cuda.set_device(comm.rank % torch.cuda.device_count())
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    truth = torch.randn(32, 1)
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    torch.manual_seed(1 + comm.rank)

    losses = []
    for _ in range(150):
        inputs = torch.randn(256, 32)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs @ truth)
        losses.append(loss.detach())
        loss.backward()
        gradients = [parameter.grad.bfloat16() for parameter in model.parameters()]
        with gpuccl.group():
            for gradient in gradients:
                gpuccl.allreduce(comm, gradient, op=gpuccl.AVG)
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.grad.copy_(gradient)
        optimizer.step()
        optimizer.zero_grad()

    first, last = losses[0].item(), losses[-1].item()
    gpuccl.check(comm)
    alike = len(set(comm.allgather(model[0].weight.sum().item()))) == 1
    if comm.rank == 0:
        print(f"The loss fell from {first:.2f} to {last:.2f}. All models are alike: {alike}")
    return 0 if alike and last < first / 10 else 1


if __name__ == "__main__":
    sys.exit(main())
