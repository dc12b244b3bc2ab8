"""The five kernels behind torch's SyncBatchNorm, which exist only for GPUs. Inputs are NCHW."""

import torch

REST = (0, 2, 3)


def each(values):
    return values.view(1, -1, 1, 1)


def batch_norm_stats(x, eps):
    variance, mean = torch.var_mean(x, REST, correction=0)
    return mean, (variance + eps).rsqrt()


def batch_norm_gather_stats_with_counts(x, means, invstds, mean_, variance_, momentum, eps, counts):
    total, shares = counts.sum(), (counts / counts.sum())[:, None]
    mean = (shares * means).sum(0)
    variance = (shares * (invstds**-2 - eps + (means - mean) ** 2)).sum(0)
    mean_.lerp_(mean, momentum)
    variance_.lerp_(variance * total / (total - 1), momentum)
    return mean, (variance + eps).rsqrt()


def batch_norm_elemt(x, weight, bias, mean, invstd, eps):
    return (x - each(mean)) * each(invstd * weight) + each(bias)


def batch_norm_backward_reduce(dy, x, mean, invstd, weight, *wanted):
    sum_dy, sum_dy_centred = dy.sum(REST), (dy * (x - each(mean))).sum(REST)
    return sum_dy, sum_dy_centred, sum_dy_centred * invstd, sum_dy.clone()


def batch_norm_backward_elemt(dy, x, mean, invstd, weight, sum_dy, sum_dy_centred, counts):
    along_x = (x - each(mean)) * each(sum_dy_centred * invstd**2)
    return (dy - (each(sum_dy) + along_x) / counts.sum()) * each(invstd * weight)


KERNELS = {name: value for name, value in globals().items() if name.startswith("batch_norm_")}
