//! Attaches and detaches Google Compute Engine disks.
