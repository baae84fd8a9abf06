"""What stands between a Snakemake rule and a stage: descriptions, fingerprints, receipts and the runner.

For each point of a sweep, `study/steps.py` finds what each step reads and which runs it has, and `study/step_jobs.py`
makes `Job`s of those. A job names its stage, which is an ordinary Python function, the settings that the stage may see,
the files that it writes and reads, and its cost. `Study(plan=…)` takes a function that returns further `Job`s.

`workflow/rules/jobs.smk` makes a Snakemake rule of the jobs of each step. A job then runs in three steps:

1. The rule writes an order, a file that says what to call, and runs `workflow/launch.py` on it.
2. This launcher calls the stage. The settings, inputs and outputs become the arguments of the same names.
3. The launcher writes a receipt, a file that says which settings and code the job used, with digests of all that it
   read and wrote.

A job is up to date when its receipt names today's settings and code, and its files still have those digests.
`freshness` decides that.
"""
