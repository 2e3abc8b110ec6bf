"""For three ranks: five large calls, and some small ones. mpi4py finalizes MPI at exit."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
inputs = [np.random.default_rng(rank).integers(1000, size=1 << 18) for rank in range(world.size)]
own, total = inputs[world.rank], np.sum(inputs, axis=0)

# These round, so they show that the order is the box's: ranks 0 and 1 first, and then rank 2.
first, second, third = (values.astype(np.float32) / 7 for values in inputs)
floats = own.astype(np.float32) / 7
world.Iallreduce(MPI.IN_PLACE, floats).Wait()
assert (floats == (first + second) + third).all()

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
