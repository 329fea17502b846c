"""Networks, bundles and scoring."""
