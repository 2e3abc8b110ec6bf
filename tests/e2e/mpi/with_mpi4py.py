"""Five large calls and two small ones. It leaves MPI_Finalize to mpi4py's exit handler."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
inputs = [np.random.default_rng(rank).integers(1000, size=1 << 18) for rank in range(world.size)]
own, total = inputs[world.rank], np.sum(inputs, axis=0)

floats = own.astype(np.float32)
world.Iallreduce(MPI.IN_PLACE, floats).Wait()
assert (floats == total).all()

result = np.zeros_like(own)
world.Allreduce(own, result, op=MPI.MAX)
assert (result == np.max(inputs, axis=0)).all()

copy = world.Dup()
copy.Reduce(own, result, root=1)
copy.Bcast(result, root=1)
assert (result == total).all()
copy.Free()

pickled = world.bcast({"weights": own} if world.rank == 0 else None)
assert (pickled["weights"] == inputs[0]).all()
assert world.allreduce(1) == world.size
