//! Node failover and volume diagnosis for Kubernetes, over any diskmoor provider.
