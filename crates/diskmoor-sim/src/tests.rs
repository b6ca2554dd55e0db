//! The model and the host, through a front of the smallest kind.
