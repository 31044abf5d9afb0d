"""Runs systems that depend on ZooKeeper, unmodified, on stock and on Zabra."""
