"""PyTorch's own nccl back end, under mpirun with gpuccl's library in LD_PRELOAD."""

import copy
import os
import unittest
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()


def full(count: int, value: float, dtype: Any = torch.float32) -> Any:
    return torch.full((count,), value, dtype=dtype, device="cuda")


class BackEnd(unittest.TestCase):
    def expect(self, result: Any, values: list[Any]) -> None:
        self.assertEqual(result.tolist(), values)

    # Tests run in the order of their names, so this makes the job's first communicator.
    def test_a_first_group_of_some_ranks(self) -> None:
        members = list(range(1, size, 2))
        group = dist.new_group(members)
        store = dist.distributed_c10d._get_default_store()
        if rank in members:
            value = full(1, rank)
            dist.all_reduce(value, group=group)
            self.expect(value, [sum(members)])
            store.set("first", "done")
        store.wait(["first"])

    def test_collectives(self) -> None:
        for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            for op, result in (
                (dist.ReduceOp.AVG, (size + 1) / 2),
                (dist.ReduceOp.MAX, size),
                (dist._make_nccl_premul_sum(2.0), size * (size + 1)),
            ):
                if dtype != torch.bfloat16 or op != dist.ReduceOp.PREMUL_SUM:
                    values = full(3, rank + 1, dtype)
                    dist.all_reduce(values, op)
                    self.expect(values, [result] * 3)
        values = full(1 << 20, 1)
        dist.all_reduce(values, dist._make_nccl_premul_sum(full(1, rank)))
        self.assertTrue((values == sum(range(size))).all())
        whole = full(size, rank, torch.int64)
        dist.all_gather_into_tensor(whole, whole[rank : rank + 1])
        self.expect(whole, list(range(size)))
        dist.reduce_scatter_tensor(whole[rank : rank + 1], whole)
        self.assertEqual(whole[rank], rank * size)
        objects = [{"from": rank}]
        dist.broadcast_object_list(objects, size - 1)
        self.assertEqual(objects, [{"from": size - 1}])
        dist.barrier()

    def test_uneven_all_to_all(self) -> None:
        sent = full(50000 * sum(range(size)), rank)
        received = full(50000 * rank * size, -1)
        dist.all_to_all_single(
            received, sent, [50000 * rank] * size, [50000 * other for other in range(size)]
        )
        self.expect(received, [other for other in range(size) for _ in range(50000 * rank)])

    def test_sends(self) -> None:
        left, right = (rank - 1) % size, (rank + 1) % size
        received = full(1 << 20, -1)
        operations = [
            dist.P2POp(dist.isend, full(1 << 20, rank), right),
            dist.P2POp(dist.irecv, received, left),
        ]
        for work in dist.batch_isend_irecv(operations):
            work.wait()
        self.assertTrue((received == left).all())
        if rank == 0:
            dist.send(full(2, 5), 1)
        elif rank == 1:
            dist.recv(received[:2], 0)
            self.expect(received[:2], [5, 5])

    def test_graph(self) -> None:
        values, graph = full(1000, 1), torch.cuda.CUDAGraph()
        dist.all_reduce(values)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            dist.all_reduce(values)
        graph.replay()
        graph.replay()
        self.expect(values, [size**3] * 1000)

    def expect_gradients(self, wrap: Any) -> None:
        """They must be those of one process that has every rank's batch."""
        torch.manual_seed(0)
        layers = [torch.nn.Linear(1024, 1024), torch.nn.Tanh(), torch.nn.Linear(1024, 7)]
        reference = torch.nn.Sequential(*layers).cuda()
        model = wrap(copy.deepcopy(reference))
        for _ in range(3):
            inputs = torch.randn(size, 16, 1024, device="cuda")
            for one, batch in ((reference, inputs), (model, inputs[rank])):
                one.zero_grad()
                one(batch).square().mean().backward()
            for got, wanted in zip(model.parameters(), reference.parameters(), strict=True):
                whole = got.grad.full_tensor() if hasattr(got.grad, "full_tensor") else got.grad
                torch.testing.assert_close(whole, wanted.grad, rtol=1e-4, atol=1e-7)

    def test_ddp(self) -> None:
        self.expect_gradients(DistributedDataParallel)

    def test_fsdp2(self) -> None:
        def shard(model: Any) -> Any:
            fully_shard(model[0])
            return fully_shard(model)

        self.expect_gradients(shard)


passed = unittest.main(exit=False).result.wasSuccessful()
dist.destroy_process_group()
raise SystemExit(0 if passed else 1)
