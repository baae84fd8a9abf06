"""The temporal study: when do agents learn to say "the same as before"?

A round's candidates all differ, and the target stands anywhere among them with equal chance. Evaluation rounds are
drawn separately from training rounds. Each snapshot costs one more evaluation, and a copy of the weights.

The released Attention receiver treats each round as a sequence of one, at the first position. With
`agents.attention: causal` it attends to earlier rounds, as the sender does, and there is no dropout after the
positional encoding.

The authors' released code has two options that the paper does not use. `agents.cell: gru` replaces every LSTM with a
GRU. With `agents.length_penalty` above zero, the symbol 0 means "end", and the loss is the cross-entropy divided by the
full message length, plus the penalty times the expected length up to that end. The receiver still reads every symbol.
"""
