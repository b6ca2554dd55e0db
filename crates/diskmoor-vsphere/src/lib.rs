//! Attaches and detaches vSphere virtual disks.
