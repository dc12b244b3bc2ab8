"""The layers that projection and prediction heads are made of."""

from torch import nn


def hidden_layer(inputs: int, outputs: int) -> list[nn.Module]:
    linear = nn.Linear(inputs, outputs, bias=False)  # BN would cancel a bias
    return [linear, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*hidden_layer(inputs, hidden), nn.Linear(hidden, outputs))
