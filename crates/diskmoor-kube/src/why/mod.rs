//! Why a pod's volume is stuck: `inquiry` reads the `facts`, and `explain` judges them without I/O.

mod explain;
mod facts;
mod inquiry;
mod subjects;

pub use inquiry::Inquiry;

/// What an [`Inquiry`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The pod, unless the inquiry is about a volume that none uses.
    pub pod: Option<String>,
    /// The namespace of the pod and the claims.
    pub namespace: String,
    /// The pod's Node, once it is scheduled.
    pub node: Option<String>,
    /// One for each of the pod's claims.
    pub volumes: Vec<VolumeDiagnosis>,
}

/// How one claim stands. Each text is one plain line for people, and its wording may change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VolumeDiagnosis {
    /// The PersistentVolumeClaim's name, or `pv/NAME` for a volume that has none.
    pub claim: String,
    /// What holds it up, if anything.
    pub cause: Cause,
    /// The same in plain words.
    pub explanation: String,
    /// What Kubernetes and the cloud showed.
    pub facts: Vec<String>,
    /// The next safe step.
    pub advice: String,
    /// That step as a shell command, where it is one.
    pub command: Option<String>,
}

macro_rules! causes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// What holds a volume up.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Cause {
            $($(#[$doc])* $variant,)*
        }

        impl Cause {
            /// The cause's stable name, such as `node_off`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

causes! {
    /// Nothing: it is attached, or needs no attaching.
    NotStuck = "not_stuck",
    /// The claim is missing, or has no volume.
    Unbound = "unbound",
    /// The pod has no Node yet.
    Unscheduled = "unscheduled",
    /// The cloud has no such disk.
    DiskGone = "disk_gone",
    /// The Node that has it does its own attaching.
    NodeAttachesItself = "node_attaches_itself",
    /// A healthy Node still has it.
    InUse = "in_use",
    /// The Node that has it is silent, and its machine is stopped or gone.
    NodeOff = "node_off",
    /// The Node that has it is in doubt, and its machine is not known to be off.
    NodeMayWrite = "node_may_write",
    /// The Node that has it was deleted.
    NodeDeleted = "node_deleted",
    /// The Node that has it is out of service, and has not let go yet.
    FailingOver = "failing_over",
    /// The CSI driver has not finished a detach.
    Detaching = "detaching",
    /// The attach has not begun, or not finished.
    Attaching = "attaching",
    /// The cloud's holders are not the ones that Kubernetes knows.
    CloudDisagrees = "cloud_disagrees",
    /// The Node that has it is off, and the failover controller has reached its limit of Nodes.
    LimitReached = "limit_reached",
}
