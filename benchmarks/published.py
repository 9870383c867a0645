"""Published results, for the tables that stand beside them."""

# Text-to-video R@1, R@5 and R@10 from Hu et al., "Lightweight Attentional Feature Fusion" (ECCV 2022).
RETRIEVAL = {
    "msrvtt": {"clip-ft": (27.7, 53.0, 64.2), "LAFF": (28.0, 53.8, 64.9), "LAFF-ml": (29.1, 54.9, 65.8)},
    "msrvtt-1ka": {"clip-ft": (39.7, 67.8, 78.4), "LAFF": (42.2, 70.7, 81.2), "LAFF-ml": (42.6, 71.8, 81.0)},
    "msvd": {"clip-ft": (44.6, 74.7, 84.1), "LAFF": (45.2, 75.8, 84.3), "LAFF-ml": (45.4, 76.0, 84.6)},
    "tgif": {"clip-ft": (21.5, 40.6, 49.9), "LAFF": (24.1, 44.7, 54.3), "LAFF-ml": (24.5, 45.0, 54.5)},
    "vatex": {"clip-ft": (53.3, 87.5, 94.0), "LAFF": (57.7, 91.3, 95.9), "LAFF-ml": (59.1, 91.7, 96.3)},
}

# LAFF's infAP on TRECVID AVS, by each year's first topic.
AVS = {"501": 0.222, "531": 0.290, "561": 0.147, "611": 0.192, "641": 0.27}
