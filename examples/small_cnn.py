"""Trains a convolutional network, with batch normalization and dropout, to classify bars as vertical or horizontal."""

import fastsgd.torch
import torch
from torch import nn

torch.manual_seed(0)
images, is_vertical = torch.randn(3000, 1, 12, 12), torch.randint(2, (3000,))
for image, label, index in zip(images, is_vertical, torch.randint(12, (3000,)), strict=True):
    (image[0].T if label else image[0])[index] += 2

model = nn.Sequential(
    nn.Conv2d(1, 8, 5),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.AdaptiveMaxPool2d(2),
    nn.Flatten(),
    nn.Dropout(0.1),
    nn.Linear(32, 2),
)
result = fastsgd.torch.fit(model, nn.functional.cross_entropy, (images[:2000], is_vertical[:2000]), max_epochs=8)
accuracy = (model.eval()(images[2000:]).argmax(dim=1) == is_vertical[2000:]).float().mean().item()
print(result, f"\nheld-out accuracy: {accuracy:.3f}")
assert accuracy > 0.9
