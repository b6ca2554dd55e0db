//! An attach/detach controller over any diskmoor provider.
