"""The feature store: folders of immutable HDF5 shards, with import and export."""
