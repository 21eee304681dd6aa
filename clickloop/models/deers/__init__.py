"""DEERS: Zhao et al., "Recommendations with Negative Feedback", KDD 2018, arXiv 1802.06501."""
