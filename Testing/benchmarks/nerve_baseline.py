"""The peer for training on real frames: a plain loop over UNet with ResNet-34, as in the elbow study.

python -m Testing.benchmarks.nerve_baseline MINUTES

It shares no code with our training but the choice of held-out frames. It works at 256 x 256, since at
the study's 768 x 768 two cores would finish only a few epochs. It gets bfloat16, and is charged only
for the processor time that it receives.
"""

import sys
import time

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

from Testing.support import DATA
from UltrasoundCartilageSegLib.training.splits import folds_of_frames

SIZE, BATCH = 256, 8
COLOURS = {"nerve": (128, 0, 0), "vessel": (0, 128, 0)}


def load(path):
    mask = np.asarray(Image.open(DATA / "nerve/masks" / f"{path.stem}.png").convert("RGB"))
    return np.asarray(Image.open(path)), np.dstack([(mask == colour).all(-1) for colour in COLOURS.values()])


def augmented(rng, image, mask):
    turn = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), rng.uniform(-15, 15), 1)
    image, mask = (cv2.warpAffine(each, turn, (SIZE, SIZE)) for each in (image, mask))
    if rng.random() < 0.5:
        image, mask = image[:, ::-1], mask[:, ::-1]
    if rng.random() < 0.3:
        image = cv2.createCLAHE(2).apply(np.ascontiguousarray(image))
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.2))
    return (image + rng.normal(0, rng.uniform(0, 6), image.shape))[None] / 255, mask.transpose(2, 0, 1)


def pooled_dice(network, frames):
    overlap, total = np.zeros((2, len(COLOURS)))
    network.eval()
    for image, truth in frames:
        with torch.no_grad():
            small = torch.tensor(cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA))
            logits = network(small[None, None] / 255)[0].numpy().transpose(1, 2, 0)
        found = cv2.resize(logits, image.shape[::-1]) > 0
        overlap += (found & truth).sum((0, 1))
        total += found.sum((0, 1)) + truth.sum((0, 1))
    network.train()
    return 2 * overlap / total


def main(minutes):
    frames = [load(path) for path in sorted((DATA / "nerve/images").iterdir())]
    folds = folds_of_frames(len(frames), 5)
    held_out = [frame for frame, fold in zip(frames, folds, strict=True) if fold == 0]
    training = [
        [cv2.resize(each, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for each in (image, mask.astype("f4"))]
        for (image, mask), fold in zip(frames, folds, strict=True)
        if fold != 0
    ]
    share = np.mean([mask.mean((0, 1)) for _, mask in training], 0)
    loss = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(np.sqrt((1 - share) / share))[:, None, None])
    torch.manual_seed(0)
    rng, network = (
        np.random.default_rng(0),
        smp.Unet("resnet34", encoder_weights=None, in_channels=1, classes=2),
    )
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, (0.5, 0.999), weight_decay=3e-5)
    spent_s, step, best = 0.0, 0, np.zeros(2)
    while spent_s < 60 * minutes:
        start = time.process_time()
        batch = [
            augmented(rng, *training[index]) for index in rng.choice(len(training), BATCH, replace=False)
        ]
        images, masks = (
            torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*batch, strict=True)
        )
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(images.to(memory_format=torch.channels_last))
        loss(logits.float(), masks).backward()
        optimiser.step()
        spent_s, step = spent_s + (time.process_time() - start) / torch.get_num_threads(), step + 1
        if step % 100 == 0 or spent_s >= 60 * minutes:  # scoring is not charged to it
            best = max(best, scores := pooled_dice(network, held_out), key=np.mean)
            print(
                f"step {step}, {spent_s:.0f} s: Dice {scores.round(3)}, best so far {best.round(3)}",
                flush=True,
            )


if __name__ == "__main__":
    main(float(sys.argv[1]))
