"""The Python module, under mpirun. Its argument names the arrays: numpy, cupy or torch."""

import functools
import sys
import threading
import unittest

import gpuccl
import numpy
from mpi4py import MPI

LIBRARY = sys.argv.pop()
comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size

if LIBRARY == "cupy":
    import cupy

    cupy.cuda.Stream(non_blocking=True).use()
    stream, to_device, to_host = None, cupy.asarray, cupy.asnumpy
    zeros, current_stream = cupy.zeros, cupy.cuda.get_current_stream
elif LIBRARY == "torch":
    import torch

    torch.cuda.set_stream(torch.cuda.Stream())
    stream, current_stream = None, torch.cuda.current_stream
    zeros = functools.partial(torch.zeros, device="cuda")

    def to_device(array):
        return torch.as_tensor(array, device="cuda")

    def to_host(array):
        return array.cpu().numpy()
else:
    stream, to_device = gpuccl.CpuStream(), numpy.array
    zeros, current_stream = numpy.zeros, lambda: stream

    def to_host(array):
        stream.synchronize()
        return array


def array(values, dtype="float32"):
    return to_device(numpy.array(values, dtype))


class Module(unittest.TestCase):
    def expect(self, result, values):
        self.assertEqual(to_host(result).tolist(), list(values))
        gpuccl.check(comm)

    def test_reductions(self):
        for dtype in ("int32", "float16", "float64", "complex64"):
            values = array([rank, 1], dtype)
            gpuccl.allreduce(comm, values, stream=stream)
            self.expect(values, [sum(range(size)), size])
        values, result = array([rank + 1] * size), array([0])
        gpuccl.reduce_scatter(comm, values, result, op=gpuccl.AVG, stream=stream)
        self.expect(result, [(size + 1) / 2])
        gpuccl.reduce(comm, values, op=MPI.MAX, root=0, stream=stream)
        self.expect(values, [size if rank == 0 else rank + 1] * size)

    def test_bfloat16_on_a_stream_and_in_a_plain_call(self):
        def bits(value):
            return int(numpy.float32(value).view("int32")) >> 16

        values = array([bits(rank + 1)], "int16")
        gpuccl.allreduce(comm, (values, gpuccl.BFLOAT16), op=gpuccl.AVG, stream=stream)
        self.expect(values, [bits((size + 1) / 2)])
        plain = numpy.array([bits(rank + 1)], "int16")
        comm.Allreduce(MPI.IN_PLACE, [plain, gpuccl.BFLOAT16], gpuccl.MAX)
        self.assertEqual(plain[0], bits(size))

    def test_copies(self):
        one, whole = array([rank]), array([-1] * size)
        gpuccl.allgather(comm, one, whole, stream=stream)
        self.expect(whole, range(size))
        gpuccl.alltoall(comm, whole, stream=stream)
        self.expect(whole, [rank] * size)
        gpuccl.scatter(comm, whole if rank == 1 else None, one, root=1, stream=stream)
        gpuccl.gather(comm, one, whole if rank == 0 else None, stream=stream)
        gpuccl.bcast(comm, whole, stream=stream)
        gpuccl.barrier(comm, stream=stream)
        self.expect(whole, [1] * size)
        sent, received = array([rank] * sum(range(size))), array([-1] * (rank * size + 1))
        gpuccl.alltoallv(comm, sent, range(size), received, [rank] * size, stream=stream)
        self.expect(received, [other for other in range(size) for _ in range(rank)] + [-1])

    def test_any_dense_array(self):
        plain = numpy.arange(24).reshape(2, 3, 4)
        values, result = (array(plain * factor).swapaxes(1, 2) for factor in (rank, 0))
        gpuccl.allreduce(comm, values, result, stream=stream)
        self.expect(result, (plain.swapaxes(1, 2) * sum(range(size))).tolist())

    def test_dlpack(self):
        class Foreign:
            def __init__(self, inner):
                self.__dlpack__ = inner.__dlpack__

        values = array([[1, 2], [3, 4]], "int16").T
        to_host(values)
        gpuccl.allreduce(comm, Foreign(values), stream=current_stream())
        self.expect(values, [[size, 3 * size], [2 * size, 4 * size]])

    def test_a_count_past_an_int(self):
        # The receive says how much room it has, so only the short message moves.
        room = zeros(2**31 + 1, dtype=array([], "int8").dtype)
        with gpuccl.group():
            gpuccl.send(comm, array([7], "int8"), rank, stream=stream)
            gpuccl.recv(comm, room, rank, stream=stream)
        self.expect(room[:2], [7, 0])

    def test_registration(self):
        values = array(numpy.ones(1 << 21))
        with gpuccl.Registration(comm, values) as registration:
            gpuccl.allreduce(comm, values, stream=stream)
            self.assertTrue((to_host(values) == size).all())
        registration.close()

    def test_a_group_cannot_deadlock_and_an_exception_cancels_it(self):
        result = array([0] * 100000)
        with gpuccl.group():
            gpuccl.recv(comm, result, (rank - 1) % size, stream=stream)
            ones = array([rank] * 100000)
            gpuccl.send(comm, ones, (rank + 1) % size, stream=stream)
        with self.assertRaises(KeyError), gpuccl.group():
            gpuccl.allreduce(comm, result, stream=stream)
            raise KeyError
        self.expect(result, [(rank - 1) % size] * 100000)

    def test_mistakes_are_exceptions(self):
        values = array([[1, 2], [3, 4]])
        for kind, words, call in (
            (ValueError, "contiguous", lambda: gpuccl.allreduce(comm, values[:, 0])),
            (ValueError, "different orders", lambda: gpuccl.allreduce(comm, values.T, values)),
            (ValueError, "do not fit", lambda: gpuccl.allgather(comm, values, values)),
            (TypeError, "not an array", lambda: gpuccl.allreduce(comm, [1])),
            (TypeError, "not a stream", lambda: gpuccl.allreduce(comm, values, stream="x")),
            (gpuccl.Error, "root", lambda: gpuccl.bcast(comm, values, size, stream)),
            (gpuccl.Error, "persistent", lambda: gpuccl.start(MPI.Request(), stream)),
        ):
            with self.assertRaisesRegex(kind, words):
                call()

    def test_an_abort_frees_the_stream(self):
        own, values = comm.Dup(), array([1])
        gpuccl.allreduce(own, values, stream=stream)
        self.expect(values, [size])
        if rank == 0:
            gpuccl.allreduce(own, values, stream=stream)
            threading.Timer(0.1, gpuccl.abort, [own]).start()
            to_host(values)
        comm.Barrier()
        with self.assertRaisesRegex(gpuccl.RemoteError if rank > 0 else gpuccl.Error, "aborted"):
            gpuccl.check(own)
        comm.Barrier()
        own.Free()

    @unittest.skipIf(LIBRARY != "torch", "needs PyTorch")
    def test_pytorch_captures_a_first_call(self):
        own, values, graph = comm.Dup(), array([1]), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            gpuccl.allreduce(own, values)
        graph.replay()
        graph.replay()
        self.expect(values, [size * size])

    def test_a_temporary_lasts_until_its_call_has_run(self):
        count = 1 << 20
        result = array(numpy.zeros(count))
        for _ in range(8):
            gpuccl.allreduce(comm, array(numpy.ones(count)), result, stream=stream)
            array(numpy.full(count, 7))
        self.assertTrue((to_host(result) == size).all())

    @unittest.skipIf(LIBRARY != "torch", "needs PyTorch")
    def test_pytorch_views_and_pinned_tensors(self):
        with self.assertRaisesRegex(ValueError, "resolve_conj"):
            gpuccl.allreduce(comm, array([1j], "complex64").conj())
        pinned, result = torch.ones(1).pin_memory(), array([0])
        torch.cuda._sleep(10**8)
        result.fill_(-1)
        gpuccl.allreduce(comm, pinned, result)
        self.expect(result, [size])

    @unittest.skipIf(LIBRARY == "numpy", "needs a GPU's arrays")
    def test_memory(self):
        values = to_device(gpuccl.Memory(comm, 1 << 23))
        values[:] = 1
        gpuccl.allreduce(comm, values)
        self.assertTrue((to_host(values) == size).all())


unittest.main()
