"""Data-parallel training on the CPU that resumes from its checkpoint, for `make test-torch`.

In the first attempt one rank hangs, as it would on a dead GPU, and the others wait for it in the all-reduce.
"""

import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = 20
STEPS_BETWEEN_CHECKPOINTS = 5
STEP_THAT_HANGS = 12
CHECKPOINT = Path("checkpoint.pt")


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(32, 4, generator=generator)
    return inputs, inputs.sum(dim=1, keepdim=True)


def restore(model: torch.nn.Module) -> int:
    """Returns how many steps have been done."""
    if not CHECKPOINT.exists():
        return 0
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    return int(saved["done"])


def save(model: torch.nn.Module, done: int) -> None:
    draft = CHECKPOINT.with_suffix(".draft")
    torch.save({"model": model.state_dict(), "done": done}, draft)
    draft.replace(CHECKPOINT)


def main() -> None:
    dist.init_process_group("gloo")
    is_leader = dist.get_rank() == 0
    node = os.environ["SLURMD_NODENAME"]
    will_hang = is_leader and os.environ["GPUVET_ATTEMPT"] == "1"

    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    done = restore(model)
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1)
    if is_leader:
        print(f"{node} leads {dist.get_world_size()} ranks from step {done}", flush=True)

    for step in range(done, STEPS):
        if will_hang and step == STEP_THAT_HANGS:
            print(f"{node} hangs in step {step}", flush=True)
            signal.pause()
        inputs, targets = batch(step)
        loss = torch.nn.functional.mse_loss(parallel(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if is_leader and (step + 1) % STEPS_BETWEEN_CHECKPOINTS == 0:
            save(model, step + 1)

    if is_leader:
        print(f"trained weights: {model.weight.tolist()}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
