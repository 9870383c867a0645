"""The Python API. Heavy libraries are imported by the verbs that need them."""
