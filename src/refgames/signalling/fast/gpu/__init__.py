"""The tuned path on a GPU: Triton kernels, and whole steps as CUDA graphs. It is taken only after a trial.

On a GPU the inner loops are kernels, small programs for the card, written in the language Triton. A recurrent layer
reads all the rounds of a batch in one launch of a kernel, with the runs side by side. A whole training step is recorded
as a CUDA graph, which the card then replays without Python. Random noise comes from a counter on the card, so a run
gives other numbers on a GPU than on a CPU.

Before it trains, a job takes three steps both on this tuned path and in plain torch. If a loss or a gradient differs by
more than 1%, or a kernel or the recording fails, the job trains in torch. Its log says why, and so do its `notes` in
`provenance.json`.

Without a GPU, the tests run the kernels in Triton's interpreter, and compile them for two cards. They also run every
GPU stage on a pretend device, whose tensors hold real data but, like a GPU's, refuse to mix with the CPU's. That device
must pass `refgames check`, and must fail it when it is made to multiply wrongly.
"""
