"""What the tests of failing disks, long runs and large trees need."""
