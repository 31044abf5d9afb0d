"""What is done with each system. A scenario has the loopback ports to itself."""
