//! Attaches and detaches Amazon EBS volumes.
