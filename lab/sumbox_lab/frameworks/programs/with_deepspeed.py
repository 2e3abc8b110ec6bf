"""DeepSpeed, at the stage of ZeRO that --stage gives, with a checkpoint at the end."""

import deepspeed

from . import task

parser = task.parser()
parser.add_argument("--stage", type=int, required=True)
options = parser.parse_args()
config = {
    "train_micro_batch_size_per_gpu": task.BATCH,
    "gradient_clipping": task.MAX_NORM,
    "zero_allow_untested_optimizer": True,
    "zero_optimization": {
        "stage": options.stage,
        "reduce_bucket_size": 20_000,  # elements, so that a step has several buckets
        "stage3_param_persistence_threshold": 0,  # or a model this small would not be sharded
    },
}
model = task.Model()
bytes_to_sum = task.ranks() * task.gradient_bytes(model)
engine, *_ = deepspeed.initialize(model=model, optimizer=task.optimizer(model), config=config)
if options.compile:
    engine.compile()

losses = []
for tokens in task.batches(engine.global_rank, engine.world_size):
    loss = engine(tokens)
    engine.backward(loss)
    engine.step()
    losses.append(loss.item())

engine.save_checkpoint(options.folder / "checkpoint")
task.save(options.folder, losses, bytes_to_sum)
