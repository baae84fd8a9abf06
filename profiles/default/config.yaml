# Applies to every run, and overrides --profile, so `cores` and `jobs` must stay out of it.
# Without `software-env`, leaving off `--sdm conda` or moving the folder reruns nothing.
rerun-triggers: [mtime, params, input, code]
rerun-incomplete: true
