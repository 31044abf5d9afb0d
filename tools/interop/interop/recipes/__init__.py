"""What ZooKeeper's tutorials teach, written once and played by each of three real clients."""
