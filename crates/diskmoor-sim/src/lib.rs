//! Five simulated clouds that attach and detach disks, on loopback.
