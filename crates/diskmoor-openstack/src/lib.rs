//! Attaches and detaches OpenStack Cinder volumes.
