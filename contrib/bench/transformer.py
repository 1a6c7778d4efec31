"""Times PyTorch's nccl back end: its first call, and a transformer's step under DDP and FSDP2.

Run it under mpirun with one library or the other in LD_PRELOAD, and with RANK, WORLD_SIZE,
MASTER_ADDR and MASTER_PORT set. Rank 0 prints the medians.
"""

import copy
import os
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

WIDTH, LAYERS, BATCH, TOKENS = 1024, 4, 8, 256


def wait_for_all() -> None:
    dist.all_reduce(torch.ones(1, device="cuda"))
    torch.cuda.synchronize()


def time_start() -> None:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.TCPStore(
        os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), size, rank == 0
    )
    torch.ones(1, device="cuda")
    store.set(str(rank), "ready")
    store.wait([str(other) for other in range(size)])
    start = time.perf_counter()
    dist.init_process_group("nccl", store=store, rank=rank, world_size=size)
    wait_for_all()
    middle = time.perf_counter()
    dist.all_reduce(torch.ones(1, device="cuda"), group=dist.new_group())
    torch.cuda.synchronize()
    first, second = 1e3 * (middle - start), 1e3 * (time.perf_counter() - middle)
    if rank == 0:
        print(f"First call: {first:.0f} ms. In a second group: {second:.0f} ms")


def time_step(name: str, model: Any) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs = torch.randn(BATCH, TOKENS, WIDTH, device="cuda")
    times = []
    for _ in range(7):
        wait_for_all()
        start = time.perf_counter()
        for _ in range(3):
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(inputs).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        wait_for_all()
        times.append((time.perf_counter() - start) / 3)
    if dist.get_rank() == 0:
        print(f"{name}: {1e3 * statistics.median(times[2:]):.2f} ms")


def main() -> None:
    torch.cuda.set_device(int(os.environ["RANK"]) % torch.cuda.device_count())
    time_start()
    model = torch.nn.Sequential(
        *(
            torch.nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True, device="cuda")
            for _ in range(LAYERS)
        )
    )
    time_step("No communication", model)
    time_step("DDP", DistributedDataParallel(copy.deepcopy(model)))
    for layer in model:
        fully_shard(layer)
    time_step("FSDP2", fully_shard(model))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
