# Applies to every run, and overrides --profile, so `cores` and `jobs` must stay out of it.
# Without `software-env`, leaving off `--sdm conda` or moving the folder reruns nothing. Without `input`, moving the cache
# reruns nothing: the settings that choose a job's inputs are in its params.
rerun-triggers: [mtime, params, code]
rerun-incomplete: true
