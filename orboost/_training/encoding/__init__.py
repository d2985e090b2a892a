"""The features as the core reads them: bins for trees, and standardised inputs for linear terms."""
