"""A user's module, as the stored sweep `own` names it."""

import torch
from torch import nn


class Skip(nn.Module):
    def __init__(self, inputs, outputs, width):
        super().__init__()
        self.hidden, self.last = nn.Linear(inputs, width), nn.Linear(width + inputs, outputs)

    def forward(self, x):
        return self.last(torch.cat([torch.sin(self.hidden(x)), x], dim=1))
