//! Attaches and detaches disks on AWS, GCE, Azure, OpenStack and vSphere behind one trait.
