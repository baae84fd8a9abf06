"""What stands between a Snakemake rule and a stage: descriptions, fingerprints, receipts and the runner."""
