"""Prints which cluster Lightning detects, as xrun's rank and with each change to its variables."""

import os
import sys
from unittest import mock

import lightning_fabric

for change in ["", *sys.argv[1:]]:
    name, _, value = change.partition("=")
    with mock.patch.dict(os.environ, {name: value} if value else {}):
        if name and not value:
            del os.environ[name]
        fabric = lightning_fabric.Fabric(accelerator="cpu", strategy="ddp", devices=2)
        cluster = fabric.strategy.cluster_environment
        cluster.validate_settings(num_devices=1, num_nodes=2)
        print(f"rank {cluster.global_rank()}: {type(cluster).__name__} {change}")
