//! CSI Identity and Controller services over any diskmoor provider.
