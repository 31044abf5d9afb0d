"""What the tests need to hold Zabra beside stock ZooKeeper and its clients."""
