"""LAFF, LAFF-ml and the baselines of Hu et al. (2022), built from shared parts."""
