//! Attaches and detaches Azure managed disks.
