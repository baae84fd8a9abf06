"""The built-in agents as packs, with their kernels. They are tested against the plain ones.

The recurrent layers have their own backward passes, in place of torch's automatic ones. Their inner loops, and the
decoders' passes over the vocabulary, are in C, which a job compiles when it starts. A machine without a compiler uses
torch instead. On a CPU, messages are computed for 16 rounds at a time, so that the intermediate numbers stay in the
processor's fastest cache. The packs are tested against the plain agents, and the decoders against
`tests/plain_search.py`.
"""
