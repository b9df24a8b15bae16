"""The training loop, for every network."""

import copy
import itertools
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..core.streams import batches_ahead
from ..segmentation.devices import has_fast_bfloat16, in_windows, laid_out
from ..segmentation.model_file import standardise
from .checkpoint import RunState, Weights, load_checkpoint, save_checkpoint
from .losses import Loss
from .processes import Processes
from .samples import Batch, Batches, Samples
from .settings import TrainingSettings

CHECKPOINT_EVERY_S = 30.0
_VALIDATIONS = 30
_VALIDATION_SHARE = 0.1  # of the time, at most


class Trainer:
    def __init__(
        self,
        network: nn.Module,
        training: Samples,
        batches: Batches,
        validation: Samples,
        settings: TrainingSettings,
        processes: Processes,
        identity: str,
    ) -> None:
        if settings.batch % processes.count:
            raise InputError(
                f"A batch of {settings.batch} does not split {processes.count} ways. Change --batch."
            )
        self.state = RunState(identity)
        self._settings, self._processes, device = settings, processes, processes.device
        self._batches, self._validation = batches, validation
        self._steps_per_epoch = len(training) / settings.batch
        self._network = laid_out(network, device)
        self._average = copy.deepcopy(network).requires_grad_(False).eval()
        self._best = _copied(network.state_dict())
        shares = [layers[1:].reshape(len(layers) - 1, -1).mean(1) / 255 for layers in training.some()]
        self._loss = Loss(settings.loss, np.mean(shares, 0), getattr(network, "auxiliary", None))
        kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
        self._optimiser = kind(
            network.parameters(),
            settings.learning_rate,
            settings.betas,
            weight_decay=settings.weight_decay,
            fused=_can_fuse(device),
        )
        has_bfloat16 = torch.cuda.is_bf16_supported() if device.type == "cuda" else has_fast_bfloat16()
        self._is_mixed = settings.mixed_precision and (has_bfloat16 or device.type == "cuda")
        self._dtype = torch.bfloat16 if has_bfloat16 or device.type == "cpu" else torch.float16
        self._scaler = torch.amp.GradScaler(device.type) if self._is_mixed and not has_bfloat16 else None

    def run(self, checkpoint: Path, progress: Progress = silent) -> Weights:
        """Train, from `checkpoint` if it exists, and return the weights that validated best."""
        processes, is_first = self._processes, self._processes.rank == 0
        self._resume(checkpoint)
        state, forward = self.state, self._network
        if processes.count > 1:
            forward = nn.parallel.DistributedDataParallel(forward, find_unused_parameters=True)
        started = time.monotonic() - state.elapsed_s
        saved_s, validating_s, losses = state.elapsed_s, 0.0, []
        if not state.curve and is_first:
            self._validate(math.nan)
        stream = (
            self._batches.make(step, processes.rank, processes.count) for step in itertools.count(state.step)
        )
        for (batch,) in batches_ahead(stream, 1):
            done = processes.from_first(self._done() if is_first else 0.0)
            if done >= 1:
                break
            losses.append(self.step(forward, batch, done))
            state.step, state.elapsed_s = state.step + 1, time.monotonic() - started
            if not is_first:
                continue
            is_due = self._share() >= min(1, state.curve[-1]["done"] + 1 / _VALIDATIONS)
            if is_due and (self._share() >= 1 or validating_s <= _VALIDATION_SHARE * state.elapsed_s):
                self._validate(float(torch.stack(losses).mean()))
                validating_s, losses = validating_s + time.monotonic() - started - state.elapsed_s, []
            if state.elapsed_s - saved_s >= CHECKPOINT_EVERY_S:
                save_checkpoint(checkpoint, state, self._groups())
                saved_s = state.elapsed_s
            epoch = state.step / self._steps_per_epoch
            progress(
                f"Epoch {epoch:.0f}, best Dice {state.best_score:.3f}", min(round(1000 * done), 1000), 1000
            )
        return self._best

    def step(self, forward: nn.Module, batch: Batch, done: float) -> torch.Tensor:
        settings, optimiser, step = self._settings, self._optimiser, self.state.step
        if settings.anneal:
            rate = settings.learning_rate * min((step + 1) / 20, math.cos(done * math.pi / 2))
            optimiser.param_groups[0]["lr"] = rate
        torch.manual_seed(settings.seed * 1_000_003 + step * self._processes.count + self._processes.rank)
        batch = Batch(*(part.to(self._processes.device) for part in batch))
        loss = self._loss(self._logits(forward.train(), batch.pictures), batch)
        optimiser.zero_grad()
        (self._scaler.scale(loss) if self._scaler else loss).backward()
        if self._scaler:
            self._scaler.unscale_(optimiser)
        for parameter in getattr(self._network, "held_back", lambda _: [])(step / self._steps_per_epoch):
            parameter.grad = None
        if settings.anneal:
            nn.utils.clip_grad_norm_(self._network.parameters(), 2.0, foreach=True)
        if self._scaler:
            self._scaler.step(optimiser)
            self._scaler.update()
        else:
            optimiser.step()
        self._update_average(max(0.005, 9 / (step + 9)) if settings.anneal else 1.0)
        return loss.detach()

    def _logits(self, network: nn.Module, pictures: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self._processes.device.type, self._dtype, self._is_mixed):
            return network(standardise(pictures)).float()

    @torch.no_grad()
    def _update_average(self, weight: float) -> None:
        for average, current in zip(*(_floats(each) for each in (self._average, self._network)), strict=True):
            average.lerp_(current, weight)

    def _share(self) -> float:
        """Of the budget that has been spent."""
        minutes, epochs = self._settings.minutes or math.inf, self._settings.epochs or math.inf
        return max(self.state.elapsed_s / 60 / minutes, self.state.step / self._steps_per_epoch / epochs)

    def _done(self) -> float:
        """As `_share`, but 1 once the score has stopped improving."""
        state, patience = self.state, self._settings.patience
        stale = sum(entry["step"] > state.best_step for entry in state.curve)
        # Until a network finds anything at all, its score cannot show progress.
        return 1.0 if patience and stale >= patience and state.best_score > 0.05 else self._share()

    @torch.no_grad()
    def _validate(self, loss: float) -> None:
        if self.state.step and not math.isfinite(loss):
            raise InputError("Training diverged. Lower --learning-rate, and add --overwrite.")
        samples, totals = self._validation, torch.zeros(2, len(self._validation.labelled))
        window = samples.card.input_size if samples.card.voxel_size_mm else None
        for _, group in itertools.groupby((samples[index][0] for index in range(len(samples))), np.shape):
            while chunk := list(itertools.islice(group, self._settings.batch)):  # noqa: B031
                layers = torch.from_dlpack(np.stack(chunk)).to(self._processes.device)
                logits = in_windows(partial(self._logits, self._average), layers[:, :1].float(), window, 0)
                found, truth = (logits > 0).flatten(2), (layers[:, 1:] > 127).flatten(2)
                totals += torch.stack(
                    [2 * (found & truth).sum((0, 2)), found.sum((0, 2)) + truth.sum((0, 2))]
                ).cpu()
        score, state = (
            float(np.average((totals[0] / totals[1].clamp(min=1)).tolist(), weights=samples.labelled)),
            self.state,
        )
        entry = {"step": state.step, "minutes": state.elapsed_s / 60, "done": self._share(), "dice": score}
        state.curve.append(entry | ({"loss": loss} if state.step else {}))
        if score >= state.best_score:
            state.best_score, state.best_step, self._best = (
                score,
                state.step,
                _copied(self._average.state_dict()),
            )

    def _groups(self) -> dict[str, Weights]:
        slots = self._optimiser.state_dict()["state"]
        optimiser = {
            f"{index}.{name}": value for index, slot in slots.items() for name, value in slot.items()
        }
        networks = {"network": self._network.state_dict(), "average": self._average.state_dict()}
        return networks | {"best": self._best, "optimiser": optimiser}

    def _resume(self, checkpoint: Path) -> None:
        is_there = self._processes.rank == 0 and checkpoint.exists()
        saved = self._processes.from_first(load_checkpoint(checkpoint) if is_there else None)
        if saved is not None:
            self.state, groups = saved
            self._network.load_state_dict(groups["network"])
            self._average.load_state_dict(groups["average"])
            self._best, parameters = groups["best"], list(self._network.parameters())
            slots: dict[int, Weights] = {}
            for key, value in groups["optimiser"].items():
                index, _, name = key.partition(".")
                # The fused optimiser needs its moments laid out in memory as their parameters are.
                laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                slots.setdefault(int(index), {})[name] = laid_out
            self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": slots})


def _can_fuse(device: torch.device) -> bool:
    return device.type == "cuda" or torch.__version__ >= "2.4"


def _floats(network: nn.Module) -> list[torch.Tensor]:
    return [
        each for each in itertools.chain(network.parameters(), network.buffers()) if each.is_floating_point()
    ]


def _copied(weights: Weights) -> Weights:
    return {name: value.detach().clone() for name, value in weights.items()}
